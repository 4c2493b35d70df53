#!lua flags=allow-oom
-- needs: books requests
--
-- Frees a bounded number of holds that were not confirmed in time, each with an event.
--
-- args: limit, and template: an `allocation.expired` event that names no instance yet.
-- Replies with the instance and host of each.

local expired = {}
local due = redis.call('ZRANGE', PREFIX .. 'holds', 0, now - 1, 'BYSCORE', 'LIMIT', 0, args.limit)
for _, id in ipairs(due) do
  local old = get('allocations', id)
  rank('holds', id, nil)
  if old then
    replace(id, nil)
    made_room()
    local event = copy(args.template)
    event.event_id = string.sub(redis.sha1hex(event.event_id .. id), 1, 32)
    event.request_id, event.instance_ids = old.site.claim, {id}
    event.project, event.host = old.project, old.site.host
    announce(cmsgpack.pack(event), '', {id})
    expired[#expired + 1] = {id, old.site.host}
  end
  if must_stop() then break end
end
if not due[1] then return reply(expired) end
post(now)
return save_and_reply(expired)
