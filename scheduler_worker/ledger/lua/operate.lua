#!lua flags=allow-oom
-- needs: requests changes operations
--
-- Writes operations together with the requests that they make or take back, unless any operation
-- has changed since they were read. So conductors that act at once cannot both take the same turn.
--
-- args: revision, as read; operations, each with operation_id, record and ended; requests, as
--   accept.lua takes them, with a cause; cancelled, the IDs of requests, and template (see
--   `cancel`); and perhaps a change to record.
-- Replies with false if it wrote nothing, or else with the send time.

if (get('revisions', 'operations') or 0) ~= args.revision then return reply(false) end

for _, operation in ipairs(args.operations) do put_operation(operation) end
for _, request in ipairs(args.requests) do
  local id = request.request_id
  if not (outcome_of(id) or get('pending', id)) then mark_sent(id, open(id, request, now)) end
end
for _, id in ipairs(args.cancelled) do
  local pending = get('pending', id)
  if pending then cancel(id, pending, args.template) end
end
if args.change then record_change(args.change) end
post(now)
return save_and_reply(now)
