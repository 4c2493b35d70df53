#!lua flags=allow-oom
-- needs: books requests notices
--
-- Frees a bounded number of holds that were not confirmed in time, each with an event.
--
-- args: limit, event.
-- Replies with the instance and host of each.

local expired = {}
local due = redis.call('ZRANGE', PREFIX .. 'holds', 0, now - 1, 'BYSCORE', 'LIMIT', 0, args.limit)
for _, id in ipairs(due) do
  local old = get('allocations', id)
  rank('holds', id, nil)
  if old then
    replace(id, nil)
    made_room()
    notify('allocation.expired', {
      request_id = old.site.claim, instance_ids = {id}, project = old.project, host = old.site.host,
    })
    expired[#expired + 1] = {id, old.site.host}
  end
  if must_stop() then break end
end
if not due[1] then return reply(expired) end
post(now)
return save_and_reply(expired)
