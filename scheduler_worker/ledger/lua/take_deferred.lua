#!lua flags=allow-oom
--
-- Hands a worker the oldest requests of the project whose turn it is. They count as sent, so
-- upkeep sends them again if the worker dies.
--
-- args: limit, and bytes: the size of the bodies at which to stop.
-- Replies with each request's body and time of acceptance, and the projects that had a backlog.

local projects = redis.call('ZRANGE', PREFIX .. 'backlogs', 0, -1)
local project, requests = projects[1], {}
if not project then return reply({requests = requests, projects = projects}) end

local backlog, bytes = 'backlog:' .. project, 0
local left = redis.call('ZCARD', PREFIX .. backlog)
for _, request_id in ipairs(redis.call('ZRANGE', PREFIX .. backlog, 0, args.limit - 1)) do
  rank(backlog, request_id, nil)
  left = left - 1
  local pending = get('pending', request_id)
  if pending and not pending.parked then -- else it was cancelled, or a copy of it was decided
    requests[#requests + 1] = {pending.body, pending.accepted}
    rank('sent', request_id, now)
    bytes = bytes + #pending.body
  end
  if bytes >= args.bytes or must_stop() then break end
end
rank('backlogs', project, left > 0 and next_seq() or nil)
return save_and_reply({requests = requests, projects = projects})
