#!lua flags=allow-oom
--
-- Leases a bounded number of requests that seem lost, to be published again.
--
-- A slow backlog must not be multiplied. So a request is overdue only if, besides being old, the
-- queue is empty or a request sent after it has been consumed.
--
-- args: limit, queue_is_empty, and overtaken: what `consumed` was at the caller's last look, which
--   gives batches then in flight the time to commit.
-- Replies with the bodies, the send time and `consumed`.

local before = now - settings.resend_ms
if not args.queue_is_empty then before = math.min(before, args.overtaken - 1) end

local bodies = {}
local overdue = redis.call('ZRANGE', PREFIX .. 'sent', 0, before, 'BYSCORE', 'LIMIT', 0, args.limit)
for _, request_id in ipairs(overdue) do
  local pending = get('pending', request_id)
  bodies[#bodies + 1] = pending and pending.body
  rank('sent', request_id, pending and now)
  if must_stop() then break end
end
local answer = {bodies = bodies, sent = now, consumed = state.consumed}
return overdue[1] and save_and_reply(answer) or reply(answer)
