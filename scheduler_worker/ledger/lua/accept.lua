#!lua
-- needs: requests
--
-- Records requests before they are published, so that none can be lost on the way.
--
-- items: requests, each with request_id and the fields that `open` takes.
-- Replies with the send time and, for each request, a result and perhaps its event.

local room = settings.max_pending - redis.call('HLEN', PREFIX .. 'pending')

-- A project whose backlog is as long as the room that is left must leave that room to the others.
local backlogs = {}
local function backlog_of(project)
  backlogs[project] = backlogs[project] or redis.call('ZCARD', PREFIX .. 'backlog:' .. project)
  return backlogs[project]
end

local function accept(request)
  local digest, event = outcome_of(request.request_id)
  local pending = get('pending', request.request_id)
  digest = digest or (pending and pending.digest)
  if digest and digest ~= request.digest then return {'conflict'} end
  if event then return {'known', event} end
  if pending then return {'pending'} end
  if room <= backlog_of(request.project) then return {'full'} end
  room = room - 1
  mark_sent(request.request_id, open(request.request_id, request, now))
  return {'accepted'}
end

return save_and_reply({results = each(items, accept), sent = now})
