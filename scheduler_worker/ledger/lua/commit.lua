#!lua
-- needs: books requests guard
--
-- Commits a batch of decisions: the optimistic lock. Nothing was held while they were planned, so
-- each is checked here against the ledger as it is now, and written whole or not at all.
--
-- args: reader, bookmark and cursor of the mirror planned on, consumed (the latest send time in the batch),
--   and decisions, whose fields ledger/commit.py gives.
-- Replies with the outbox receipt, the mirror's new bookmark and, for each decision, a result and perhaps a detail.

local bookmark = tonumber(redis.call('HGET', PREFIX .. 'readers', args.reader))
local same_history = bookmark and bookmark >= args.bookmark
local nothing_changed = state.seq == args.cursor
local claimed, lost, lost_a_release = false, false, false

local function instances_as_planned(decision)
  for i, revision in ipairs(decision.revisions) do
    if revision_of(get('allocations', decision.instance_ids[i])) ~= revision then return false end
  end
  return true
end

-- Returns 'lost' if another worker got in first, and 'disputed' if nothing has changed that would
-- explain the refusal: then the engine and this script disagree, and planning again will not help.
local function try_claim(claim)
  for owner, revision in pairs(claim.owners) do
    local account = get('accounts', owner)
    if revision_of(account) ~= revision or is_stale(account) then return 'lost' end
  end
  for _, new in ipairs(claim.allocations) do
    if not states_the_rules(new) then return 'lost' end
  end
  local olds = {}
  for i, id in ipairs(claim.instance_ids) do olds[i] = replace(id, claim.allocations[i]) or false end

  local full = overfilled(claim, olds)
  if not (full or breaks_a_group(claim)) then return nil end

  for i = #olds, 1, -1 do swap(claim.instance_ids[i], claim.allocations[i], olds[i]) end
  local unexplained = nothing_changed and not lost
  if full then
    local changed = tonumber(redis.call('ZSCORE', PREFIX .. 'changes', full)) or 0
    unexplained = changed <= args.cursor and not lost_a_release
  end
  return unexplained and 'disputed' or 'lost'
end

local function finish(decision)
  local entry = announce(decision.event, decision.why, decision.instance_ids)
  if decision.request_id then
    store_outcome(decision.request_id, decision.digest, entry, decision.event)
  end
  return {'written'}
end

local function blame_failed_boots(olds)
  for _, old in ipairs(olds) do blame(old.site.host, 'project/' .. old.project) end
  made_room()
end

local function held_now(decision)
  local olds = {}
  for i, id in ipairs(decision.instance_ids) do olds[i] = get('allocations', id) end
  return olds
end

local function select_hosts(decision)
  local olds = decision.frees and held_now(decision)
  local refused = try_claim(decision)
  if refused then return {refused} end
  if olds then blame_failed_boots(olds) end
  claimed = true
  return finish(decision)
end

local function wait(decision, pending)
  local first_time = not pending.entry
  if first_time then pending.entry = announce(decision.waiting, decision.why, decision.instance_ids) end
  pending.reason, pending.message = decision.reason, decision.message
  park(decision.request_id, pending)
  -- Upkeep may have looked at the line since this was planned, or held others back for it.
  if state.room > args.cursor or not first_time then state.line = next_seq() end
  return {first_time and 'waiting' or 'parked'}
end

local function refuse(decision, pending)
  -- The refusal counted the claims before it. It was never true of the ledger if one of those was
  -- lost, or if room was freed before they were written.
  if lost or (claimed and state.room > args.cursor) then return {'again'} end
  if decision.waiting and now < (pending and pending.accepted or now) + decision.wait_ms then
    return wait(decision, pending or open(decision.request_id, decision, now))
  end
  if decision.frees then
    local olds = held_now(decision)
    for _, id in ipairs(decision.instance_ids) do replace(id, nil) end
    blame_failed_boots(olds)
  end
  return finish(decision)
end

local function commit(decision)
  local pending
  if decision.request_id then
    local digest, event = outcome_of(decision.request_id)
    pending = get('pending', decision.request_id)
    digest = digest or (pending and pending.digest)
    if digest and digest ~= decision.digest then return {'conflict'} end
    if event then return {'known', event} end
    if decision.recorded and not pending then return {'forgotten'} end
  end
  if not decision.revisions[1] then return finish(decision) end -- it fails whatever the state
  if not (same_history and instances_as_planned(decision)) then return {'again'} end
  return decision.allocations and select_hosts(decision) or refuse(decision, pending)
end

local request_ids, instance_ids = {}, {}
for _, decision in ipairs(args.decisions) do
  request_ids[#request_ids + 1] = decision.request_id
  for _, id in ipairs(decision.instance_ids) do instance_ids[#instance_ids + 1] = id end
end
prefetch('pending', request_ids)
prefetch('allocations', instance_ids)

local results = {}
for i, decision in ipairs(args.decisions) do
  results[i] = commit(decision)
  if decision.allocations and results[i][1] ~= 'written' then
    lost, lost_a_release = true, lost_a_release or decision.frees
  end
end
state.consumed = math.max(state.consumed, math.min(args.consumed, now))
local receipt = post(now + settings.resend_ms)
-- The mirror keeps these claims, so it must also learn if they are ever rolled back.
if same_history then later('HSET', PREFIX .. 'readers', args.reader, state.seq) end
return save_and_reply({results = results, receipt = receipt, bookmark = same_history and state.seq})
