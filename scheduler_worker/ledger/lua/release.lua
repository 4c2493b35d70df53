#!lua flags=allow-oom
-- needs: books requests
--
-- Frees all that instances hold, and cancels their unfinished requests. With a claim it touches
-- only what that claim made, so that a late call cannot hit a newer one.
--
-- items: each with instance_id and perhaps claim. args: template (see `cancel`).
-- Replies with 'released', 'absent' or 'mismatch' for each, and how many requests were cancelled.

local PAGE = 200

-- Returns whether there was time to cancel all of them.
local function cancel_requests(id, only)
  local from, to = '(' .. id .. '/', '(' .. id .. '0' -- '0' is the character after the slash
  if only then from, to = '[' .. id .. '/' .. only, '[' .. id .. '/' .. only end
  local found = redis.call('ZRANGE', PREFIX .. 'by_instance', from, to, 'BYLEX', 'LIMIT', 0, PAGE)
  spend(1 + #found, 0)
  for i, entry in ipairs(found) do
    if i > 1 and must_stop() then return false end
    local request_id = string.sub(entry, #id + 2)
    local pending = get('pending', request_id) -- an earlier item may have cancelled it
    if pending then cancel(request_id, pending, args.template) else rank('by_instance', entry, nil) end
  end
  return #found < PAGE
end

local function release(item)
  local id, claim = item.instance_id, item.claim
  local old = get('allocations', id)
  if old and claim and claim ~= (old.target or old.site).claim then return 'mismatch' end
  if not cancel_requests(id, not old and claim) then return nil end
  if not old then return 'absent' end
  replace(id, nil)
  made_room()
  return 'released'
end

local results = each(items, release)
post(now)
return save_and_reply({results = results, cancelled = #finished})
