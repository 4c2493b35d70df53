#!lua flags=allow-oom
--
-- Sets pending requests aside, each in its project's backlog, so that a worker can acknowledge
-- their messages and get to those behind. They are no longer on their way, so are not sent again.
--
-- items: request IDs. args: consumed (the latest send time among them), and last: the project that
--   has just had its turn, and goes behind the others.
-- Replies with whether each was set aside, and the projects that have a backlog.

local projects = {}

local function defer(request_id)
  local pending = get('pending', request_id)
  if not pending or pending.parked then return false end
  rank('backlog:' .. pending.project, request_id, pending.order)
  rank('sent', request_id, nil)
  projects[pending.project] = true
  return true
end

local results = each(items, defer)
for project in pairs(projects) do later('ZADD', PREFIX .. 'backlogs', 'NX', next_seq(), project) end
if args.last then later('ZADD', PREFIX .. 'backlogs', 'XX', next_seq(), args.last) end
state.consumed = math.max(state.consumed, math.min(args.consumed, now))
save()
return reply({results = results, projects = redis.call('ZRANGE', PREFIX .. 'backlogs', 0, -1)})
