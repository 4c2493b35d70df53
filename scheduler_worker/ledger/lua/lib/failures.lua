-- Failures are also kept apart from the events, so that no number of selections pushes them out.
--
-- `failures` has each one's event and explanation. `failure_index` lists it as TERM/FIELD/REASON/PROJECT
-- for each term that it is looked up by: `all`, `project/NAME`, and `id/NAME` for its request and its VMs.
-- FIELD is its entry in the stream of events, padded so that it sorts as text.

local FAILED = 'placement.failed'
local BYTES_PER_MEMBER = 125 -- about what Redis adds to each

local kept_again = {}

-- Lists a record, or with a sign of -1 takes it off the lists. The memory that it costs is counted.
local function index_failure(field, record, sign)
  local event = cmsgpack.unpack(record)[1]
  local tail = '/' .. field .. '/' .. event.reason .. '/' .. (event.project or '')
  local terms, bytes = {all = true}, #record + BYTES_PER_MEMBER
  if event.project then terms['project/' .. event.project] = true end
  if event.request_id then terms['id/' .. event.request_id] = true end
  for _, id in pairs(event.instance_ids or NONE) do terms['id/' .. id] = true end
  for term in pairs(terms) do
    rank('failure_index', term .. tail, sign > 0 and 0)
    bytes = bytes + #term + #tail + BYTES_PER_MEMBER
  end
  spend(0, #record)
  state.failure_bytes = (state.failure_bytes or 0) + sign * bytes
end

local function failure_field(entry)
  local ms, number = string.match(entry, '(%d+)-(%d+)')
  return string.format('%015d-%016d', ms, number)
end

local function keep_failure(entry, event, why)
  local PAIR, EMPTY_MAP = '\146', '\128' -- in msgpack
  local field, record = failure_field(entry), PAIR .. event .. (why == '' and EMPTY_MAP or why)
  later('HSET', PREFIX .. 'failures', field, record)
  index_failure(field, record, 1)
end

-- For events that come from an export or an older ledger. Returns whether it was a failure not yet kept.
local function keep_if_failure(entry, event, why)
  if kept_again[entry] or not string.find(event, FAILED, 1, true) or cmsgpack.unpack(event).type ~= FAILED
      or redis.call('HEXISTS', PREFIX .. 'failures', failure_field(entry)) == 1 then
    return false
  end
  kept_again[entry] = true
  keep_failure(entry, event, why)
  return true
end
