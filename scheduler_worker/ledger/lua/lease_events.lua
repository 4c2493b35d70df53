#!lua flags=allow-oom
--
-- Leases the oldest events that were not marked as published in time.
--
-- args: limit, on the number of events (one commit's are never split).
-- Replies with the receipts and the events.

local receipts, events = {}, {}
for _, receipt in ipairs(redis.call('ZRANGE', PREFIX .. 'outbox', 0, now, 'BYSCORE', 'LIMIT', 0, args.limit)) do
  if #events >= args.limit or must_stop() then break end
  local first, last = string.match(receipt, '(%S+) (%S+)')
  for _, entry in ipairs(redis.call('XRANGE', PREFIX .. 'events', first, last)) do
    events[#events + 1] = entry[2][2]
    spend(1, #entry[2][2] + #entry[2][4])
  end
  receipts[#receipts + 1] = receipt
  rank('outbox', receipt, now + settings.resend_ms)
end
local answer = {receipts = receipts, events = events}
return receipts[1] and save_and_reply(answer) or reply(answer)
