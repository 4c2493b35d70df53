#!lua
-- needs: books requests
--
-- Writes lines of an export. What the ledger already has wins, so it is safe to run again.
--
-- args: lines, as ledger/backup.py prepares them.
-- Replies with whether each was written.

local restore = {}

function restore.allocation(line)
  if get('allocations', line.instance_id) or not states_the_rules(line.allocation) then return false end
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

function restore.request(line)
  if outcome_of(line.request_id) or get('pending', line.request_id) then return false end
  local pending = open(line.request_id, line.pending, line.pending.accepted)
  pending.entry, pending.reason, pending.message = line.pending.entry, line.pending.reason, line.pending.message
  if line.pending.parked then park(line.request_id, pending) else mark_sent(line.request_id, pending) end
  made_room()
  return true
end

function restore.outcome(line)
  if outcome_of(line.request_id) then return false end
  store_outcome(line.request_id, line.digest, line.entry, line.event)
  return true
end

-- Entries keep their IDs, which are readers' cursors, so they go in only after every other.
local newest = redis.call('XREVRANGE', PREFIX .. 'events', '+', '-', 'COUNT', 1)[1]
newest = newest and newest[1] or state.trimmed or '0-0'

function restore.event(line)
  local ms, number = string.match(line.entry, '(%d+)-(%d+)')
  local newest_ms, newest_number = string.match(newest, '(%d+)-(%d+)')
  ms, number, newest_ms = tonumber(ms), tonumber(number), tonumber(newest_ms)
  if ms < newest_ms or (ms == newest_ms and number <= tonumber(newest_number)) then return false end
  newest, state.clock, state.seq = line.entry, math.max(state.clock, ms), math.max(state.seq, number)
  later('XADD', PREFIX .. 'events', line.entry, 'event', line.event, 'why', line.why)
  remember(line.instance_ids, line.entry)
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

local results = {}
for i, line in ipairs(args.lines) do results[i] = restore[line.saved](line) end
return save_and_reply(results)
