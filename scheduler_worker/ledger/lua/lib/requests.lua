-- needs: failures reservations
--
-- A request's passage from pending to an outcome, and the events that tell of it.

local LONGEST_HISTORY = 32
local KEPT_UNTIL = string.format('%d', now + settings.retention_ms)

local first_entry, last_entry
local outcomes, histories, finished = {}, {}, {}

local function prefetch_strings(values, prefix, names)
  local keys = {}
  for i, name in ipairs(names) do keys[i] = prefix .. name end
  for i, raw in ipairs(keys[1] and redis.call('MGET', unpack(keys)) or NONE) do values[names[i]] = raw end
end

-- Reads in four calls what the first requests of a batch would take four each for. Call it before any write.
local function prefetch_requests(requests)
  local request_ids, instance_ids, most = {}, {}, 256
  for i = 1, math.min(#requests, most) do
    request_ids[#request_ids + 1] = requests[i].request_id
    instance_ids[#instance_ids + 1] = requests[i].instance_ids[1]
  end
  prefetch('pending', request_ids)
  prefetch('allocations', instance_ids)
  prefetch_strings(outcomes, PREFIX .. 'outcome:', request_ids)
  prefetch_strings(histories, PREFIX .. 'history:', instance_ids)
end

-- An outcome is stored as the request's digest, its stream entry, a space, and its event.
local function outcome_of(request_id)
  if outcomes[request_id] == nil then
    outcomes[request_id] = redis.call('GET', PREFIX .. 'outcome:' .. request_id)
    spend(1, #(outcomes[request_id] or ''))
  end
  local raw = outcomes[request_id]
  if raw then
    return string.sub(raw, 1, DIGEST_LENGTH), string.sub(raw, string.find(raw, ' ', 1, true) + 1)
  end
end

local function remember(instance_ids, entry)
  for _, id in ipairs(instance_ids) do
    local key, before = PREFIX .. 'history:' .. id, histories[id]
    if before == nil then before = redis.call('GET', key) end
    spend(1, before and #before or 0)
    local entries = {entry}
    if before then
      entries = cmsgpack.unpack(before)
      entries[#entries + 1] = entry
      if #entries > LONGEST_HISTORY then table.remove(entries, 1) end
    end
    histories[id] = cmsgpack.pack(entries)
    later('SET', key, histories[id], 'PXAT', KEPT_UNTIL)
  end
end

-- Appends an event and its explanation to the stream, and returns the entry's ID.
local function announce(event, why, instance_ids)
  state.clock = math.max(state.clock, now) -- entry IDs must rise even if the clock steps back
  last_entry = string.format('%d-%d', state.clock, next_seq())
  first_entry = first_entry or last_entry
  later('XADD', PREFIX .. 'events', last_entry, 'event', event, 'why', why)
  remember(instance_ids, last_entry)
  return last_entry
end

-- Puts this script's events in the outbox, where upkeep finds them if they are not marked as
-- published by `due`. Returns the receipt with which to mark them.
local function post(due)
  if finished[1] then later('PUBLISH', PREFIX .. 'outcomes', cmsgpack.pack(finished)) end
  if not first_entry then return nil end
  local receipt = first_entry .. ' ' .. last_entry
  rank('outbox', receipt, due)
  rank('unpublished', receipt, state.clock)
  return receipt
end

local function mark_sent(request_id, pending)
  rank('sent', request_id, now)
  rank('queued', request_id, now)
  if pending.place_in_line then
    pending.parked = nil
    put('pending', request_id, pending)
    rank('deadlines', request_id, nil)
  end
end

-- Lists a pending request under each of its instances, or with no score takes it off those lists.
local function index_request(request_id, pending, score)
  for _, id in ipairs(pending.instance_ids) do rank('by_instance', id .. '/' .. request_id, score) end
end

-- `request` has digest, body, project, instance_ids, priority, wait_ms and perhaps cause.
local function open(request_id, request, accepted)
  local pending = {
    digest = request.digest, body = request.body, project = request.project,
    instance_ids = request.instance_ids, priority = request.priority, wait_ms = request.wait_ms,
    cause = request.cause, accepted = accepted, order = next_seq(),
  }
  put('pending', request_id, pending)
  rank('accepted', request_id, accepted)
  index_request(request_id, pending, 0)
  return pending
end

-- Counts a waiting request under its reason, or with no score takes it out of that count.
local function count_reason(request_id, pending, score)
  if pending.reason then rank('waiting:' .. pending.reason, request_id, score) end
end

local function park(request_id, pending)
  pending.parked = true
  count_reason(request_id, pending, 0)
  -- Equal scores sort by member, which here is by age.
  pending.place_in_line = string.format('%0' .. ORDER_DIGITS .. 'd', pending.order) .. request_id
  put('pending', request_id, pending)
  rank('waiting', pending.place_in_line, -pending.priority)
  rank('deadlines', request_id, pending.accepted + pending.wait_ms)
  rank('sent', request_id, nil)
  rank('queued', request_id, nil)
end

local function close(request_id, pending)
  put('pending', request_id, nil)
  rank('accepted', request_id, nil)
  rank('sent', request_id, nil)
  rank('queued', request_id, nil)
  if pending.place_in_line then
    rank('waiting', pending.place_in_line, nil)
    count_reason(request_id, pending, nil)
    rank('deadlines', request_id, nil)
    if reserve(request_id, nil) then made_room() end
    state.line = next_seq() -- those behind it were judged as if it would take its room
  end
  index_request(request_id, pending, nil)
end

local function store_outcome(request_id, digest, entry, event)
  outcomes[request_id] = digest .. entry .. ' ' .. event
  later('SET', PREFIX .. 'outcome:' .. request_id, outcomes[request_id], 'PXAT', KEPT_UNTIL)
  local pending = get('pending', request_id)
  if pending then close(request_id, pending) end
  finished[#finished + 1] = request_id
end

-- `template` is a `cancelled` failure that lacks the fields which name a request.
local function cancel(request_id, pending, template)
  local event = {}
  for field, value in pairs(template) do event[field] = value end
  event.event_id = string.sub(redis.sha1hex(template.event_id .. request_id), 1, 32)
  event.request_id, event.instance_ids, event.project = request_id, pending.instance_ids, pending.project
  event.action, event.cause = cjson.decode(pending.body).action or 'place', pending.cause or 'request'
  event = cmsgpack.pack(event)
  local why = cmsgpack.pack({request = #pending.body <= LONGEST_ECHO and pending.body or '{"abridged":true}'})
  local entry = announce(event, why, pending.instance_ids)
  keep_failure(entry, event, why)
  store_outcome(request_id, pending.digest, entry, event)
end
