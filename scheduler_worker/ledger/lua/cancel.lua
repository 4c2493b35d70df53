#!lua flags=allow-oom
-- needs: requests
--
-- Cancels a request that has no outcome yet.
--
-- args: request_id, and template (see `cancel`).
-- Replies with the request's final event, if the request is known, and how many were cancelled.

local pending = get('pending', args.request_id)
if pending then cancel(args.request_id, pending, args.template) end
post(now)
local _, event = outcome_of(args.request_id)
return save_and_reply({event = event, cancelled = #finished})
