#!lua flags=allow-oom
-- needs: books requests notices
--
-- Records hosts' and pools' reports. A report never changes usage.
--
-- items: reports, each with owner and perhaps free, instances and unhealthy (the reason). args: event.
-- Replies with false for each owner that does not exist.

local function is_low(account, resource)
  local free = account.free and account.free[resource]
  return free ~= nil and free < account.min_free[resource]
end

local function beat(report)
  local account = get('accounts', report.owner)
  if not account then return false end
  local has_news = account.silent or (account.unhealthy == nil) ~= (report.unhealthy == nil)
  local was_low, revised = {}, has_news or is_stale(account)
  for resource in pairs(account.min_free or {}) do was_low[resource] = is_low(account, resource) end
  account.seen, account.reported = now, now
  account.silent, account.unhealthy = nil, report.unhealthy
  if account.heartbeat_ms then expect_heartbeat(report.owner, account) end
  if has_news then notify_of_state(report.owner, account) end
  if report.free then account.free = next(report.free) and report.free end
  for resource, low in pairs(was_low) do revised = revised or low ~= is_low(account, resource) end
  if revised then
    account.revision = next_seq()
    made_room()
  end
  put_account(report.owner, account)
  if report.instances then put('reports', report.owner, {time = now, instances = report.instances}) end
  return true
end

local results = each(items, beat)
post(now)
return save_and_reply({results = results})
