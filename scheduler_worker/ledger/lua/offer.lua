#!lua flags=allow-oom
-- needs: requests
--
-- Takes waiting requests out of their sleep, to be published again: those named, in that order,
-- and then a bounded number whose wait has ended. One that is already on its way is left alone.
--
-- items: request IDs. args: limit.
-- Replies with the bodies, the send time, and a number that rises when the line deserves a look.

local bodies = {}

local function wake(request_id)
  local pending = get('pending', request_id)
  if not (pending and pending.parked) then return false end
  bodies[#bodies + 1] = pending.body
  mark_sent(request_id, pending)
  return true
end

local results = each(items, wake)
if not must_stop() then
  each(redis.call('ZRANGE', PREFIX .. 'deadlines', 0, now, 'BYSCORE', 'LIMIT', 0, args.limit), wake)
end
local answer = {results = results, bodies = bodies, sent = now, last_change = math.max(state.room, state.line or 0)}
return bodies[1] and save_and_reply(answer) or reply(answer)
