#!lua flags=allow-oom
-- needs: requests
--
-- Takes waiting requests out of their sleep, to be published again: those named, in that order,
-- and then a bounded number whose wait has ended. One that is already on its way is left alone.
--
-- args: request_ids, limit.
-- Replies with the bodies, the send time, and a number that rises when the line deserves a look.

local bodies = {}
local ended = redis.call('ZRANGE', PREFIX .. 'deadlines', 0, now, 'BYSCORE', 'LIMIT', 0, args.limit)
for _, request_ids in ipairs({args.request_ids, ended}) do
  for _, request_id in ipairs(request_ids) do
    local pending = get('pending', request_id)
    if pending and pending.parked then
      bodies[#bodies + 1] = pending.body
      mark_sent(request_id, pending)
    end
  end
end
local answer = {bodies = bodies, sent = now, last_change = math.max(state.room, state.line or 0)}
return bodies[1] and save_and_reply(answer) or reply(answer)
