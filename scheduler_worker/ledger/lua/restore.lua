#!lua
-- needs: books requests changes retired operations
--
-- Writes lines of an export. What the ledger already has wins, so it is safe to run again.
--
-- items: lines, as ledger/maintenance/backup.py prepares them.
-- Replies with whether each was written, or 'overflow'.

local restore = {}

function restore.allocation(line)
  if get('allocations', line.instance_id) or not states_the_rules(line.allocation) then return false end
  for owner, amounts in pairs(footprint(line.allocation)) do
    local used = (get('accounts', owner) or {}).used or {}
    for resource, amount in pairs(amounts) do
      if amount > MOST_USED - (used[resource] or 0) then return 'overflow' end
    end
  end
  line.allocation.revision = next_seq()
  swap(line.instance_id, nil, line.allocation)
  return true
end

function restore.status(line)
  local account = get('accounts', line.owner)
  if not account or account.reported then return false end
  for field, value in pairs(line.status) do account[field] = value end
  account.revision = next_seq()
  put_account(line.owner, account)
  put('reports', line.owner, line.report)
  return true
end

-- Without the places whose host, pool or group is otherwise here, or the victims that are not.
local function restore_reservation(request_id, reservation)
  local places, victims = {}, {}
  for _, place in ipairs(reservation.places) do
    local stands = states_the_rules(place)
    for owner in pairs(place.site.charges) do
      stands = stands and (owner == PROJECT .. place.project or get('definitions', owner) ~= nil)
    end
    if stands then places[#places + 1] = place end
  end
  for _, victim in ipairs(reservation.victims) do
    local allocation = get('allocations', victim.instance_id)
    if allocation and not allocation.preempted_by then victims[#victims + 1] = victim end
  end
  reservation.places, reservation.victims = places, victims
  reserve(request_id, reservation)
end

function restore.request(line)
  if outcome_of(line.request_id) or get('pending', line.request_id) then return false end
  local pending = open(line.request_id, line.pending, line.pending.accepted)
  pending.entry, pending.reason, pending.message = line.pending.entry, line.pending.reason, line.pending.message
  pending.note = line.pending.note
  if line.pending.parked or line.reservation then park(line.request_id, pending) end
  if not line.pending.parked then mark_sent(line.request_id, pending) end
  if line.reservation then restore_reservation(line.request_id, line.reservation) end
  made_room()
  return true
end

function restore.outcome(line)
  if outcome_of(line.request_id) then return false end
  store_outcome(line.request_id, line.digest, line.entry, line.event)
  return true
end

function restore.operation(line)
  if get('operations', line.operation_id) or get('ended_operations', line.operation_id) then return false end
  put_operation(line)
  return true
end

function restore.retired(line)
  if get('accounts', line.owner) or get('retired', line.owner) then return false end
  retire(line.owner, line.status)
  return true
end

local function last_entry(stream)
  local found = redis.call('XREVRANGE', PREFIX .. stream, '+', '-', 'COUNT', 1)[1]
  return found and found[1]
end

local function parts_of(entry)
  local ms, number = string.match(entry, '(%d+)-(%d+)')
  return tonumber(ms), tonumber(number)
end

local function follows(entry, other)
  local ms, number = parts_of(entry)
  local other_ms, other_number = parts_of(other)
  return ms > other_ms or (ms == other_ms and number > other_number)
end

-- Entries keep their IDs, which are readers' cursors, so they go in only after every other.
local newest = last_entry('events') or state.trimmed or '0-0'
local newest_change = last_entry('change_log') or '0-0'

function restore.change(line)
  if not follows(line.entry, newest_change) then return false end
  newest_change = line.entry
  append_change(line.entry, line.names, line.body)
  return true
end

function restore.failure(line)
  return keep_if_failure(line.entry, line.event, line.why)
end

function restore.event(line)
  if not follows(line.entry, newest) then return false end
  local ms, number = parts_of(line.entry)
  newest, state.clock, state.seq = line.entry, math.max(state.clock, ms), math.max(state.seq, number)
  later('XADD', PREFIX .. 'events', line.entry, 'event', line.event, 'why', line.why)
  remember(line.instance_ids, line.entry)
  restore.failure(line) -- an export of format 1 has them only here
  if line.unpublished then
    rank('outbox', line.entry .. ' ' .. line.entry, now)
    rank('unpublished', line.entry .. ' ' .. line.entry, ms)
  end
  return true
end

function restore.trimmed(line)
  if state.trimmed or newest ~= '0-0' then return false end
  state.trimmed = line.entry
  return true
end

return save_and_reply({results = each(items, function(line) return restore[line.saved](line) end)})
