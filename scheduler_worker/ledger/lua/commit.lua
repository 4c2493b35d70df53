#!lua
-- needs: books requests plan guard groups
--
-- Commits a batch of proposals: the optimistic lock. Nothing was held while they were planned, so
-- each is checked here against the ledger as it is now, and written whole or not at all.
--
-- items: proposals, whose fields ledger/commit.py gives.
-- args: reader, bookmark and cursor of the mirror planned on; consumed, the latest send time in the
--   batch; and so_far, from the last reply, when a batch takes several calls.
-- Replies with the outbox receipt, the mirror's new bookmark, so_far, a result for each proposal, the
--   events that requests already had. `so_far.alone` says that only these plans have changed any account.

local bookmark = tonumber(redis.call('HGET', PREFIX .. 'readers', args.reader))
local same_history = bookmark and bookmark >= args.bookmark
local same_rules = (state.site or 0) <= args.cursor
local same_reservations = (state.reserved or 0) <= args.cursor
local nothing_changed = state.seq == args.cursor
local so_far = args.so_far or {claimed = false, lost = false, lost_a_release = false}
local moved_a_reservation, had = false, {}
if so_far.alone ~= false then
  local since = string.format('(%d', args.so_far and args.bookmark or args.cursor)
  so_far.alone = redis.call('ZCOUNT', PREFIX .. 'changes', since, '+inf') == 0
end

local function has_changed(owner)
  return (tonumber(redis.call('ZSCORE', PREFIX .. 'changes', owner)) or 0) > args.cursor
end

local function is_current(plan)
  return same_history and same_rules and instances_as_planned(plan)
end

-- Returns 'lost' if something else got in first, and 'disputed' if nothing has changed that would
-- explain the refusal: then the engine and this script disagree, and planning again will not help.
local function objection(applied)
  local closed = grows_on_closed_host(applied)
  if closed then return is_stale(closed) and 'lost' or 'disputed' end -- only staleness comes with no revision
  local full = overfilled(applied)
  if full then return (has_changed(full) or so_far.lost_a_release) and 'lost' or 'disputed' end
  if breaks_a_group(applied) then return nothing_changed and not so_far.lost and 'disputed' or 'lost' end
  if overflows(applied) then return so_far.lost_a_release and 'lost' or 'overflow' end
end

-- As `objection`, for claims that are given the room kept for these requests.
local function objection_passing(applied, request_ids)
  return passing(request_ids, function() return objection(applied) end)
end

-- No VM is named unless the claims would pass the guards once it and the others have left, nor if
-- room may have come free on those hosts without it.
local function objection_to_victims(keep)
  for owner in pairs(state.room > args.cursor and keep.plan.owners or NONE) do
    if string.sub(owner, 1, #HOST) == HOST and has_changed(owner) then return 'again' end
  end
  local applied = {}
  local function stage(id, new)
    applied[#applied + 1] = {id = id, old = get('allocations', id), new = new}
    swap(id, applied[#applied].old, new)
  end
  for _, id in ipairs(keep.leaving) do stage(id, nil) end
  for _, change in ipairs(keep.plan.changes) do stage(change.instance_id, change.allocation) end
  local refused = objection_passing(applied, keep.passed)
  undo(applied)
  return refused
end

-- Reservations are made one after another: each is planned with all the others in view.
local function objection_to_keeping(keep)
  if not (same_reservations and instances_as_planned(keep.plan) and fleet_as_planned(keep.plan)) then
    return 'again'
  end
  return keep.notices[1] and objection_to_victims(keep)
end

local function finish(proposal, applied)
  if proposal.failed_boots then
    for _, change in ipairs(applied) do blame(change.old.site.host, 'project/' .. change.old.project) end
    made_room()
  end
  local request = proposal.request
  local entry = announce(proposal.event, proposal.why, request.instance_ids)
  if proposal.kind ~= 'selection' then keep_failure(entry, proposal.event, proposal.why) end
  if request.request_id then store_outcome(request.request_id, request.digest, entry, proposal.event) end
  return 'written'
end

local function keep_waiting(proposal, pending)
  local request, wait, keep = proposal.request, proposal.wait, proposal.keep
  local refused = keep and objection_to_keeping(keep)
  if refused then return refused end
  if not pending then
    wait.digest, wait.instance_ids = request.digest, request.instance_ids
    pending = open(request.request_id, wait, now)
  end
  local first_time = not pending.entry
  if first_time then pending.entry = announce(wait.event, proposal.why, request.instance_ids) end
  count_reason(request.request_id, pending, nil)
  pending.reason, pending.message, pending.note = wait.reason, wait.message, wait.note
  park(request.request_id, pending)
  if keep then
    so_far.claimed = true
    moved_a_reservation = reserve(request.request_id, keep.reservation) or moved_a_reservation
    for _, notice in ipairs(keep.notices) do announce(notice.event, proposal.why, notice.instance_ids) end
  end
  -- Upkeep may have looked at the line since this was planned, or held others back for it.
  if state.room > args.cursor or not first_time then state.line = next_seq() end
  return first_time and 'waiting' or 'parked'
end

local KINDS = {}

function KINDS.selection(proposal)
  if not is_current(proposal.plan) then return 'again' end
  if not fleet_as_planned(proposal.plan) then return 'lost' end
  local applied = apply(proposal.plan)
  local refused = (proposal.passed and objection_passing or objection)(applied, proposal.passed)
  if refused then
    undo(applied)
    return refused
  end
  so_far.claimed = true
  return finish(proposal, applied)
end

function KINDS.refusal(proposal, pending)
  if not is_current(proposal.plan) then return 'again' end
  -- The refusal counted the claims before it. It was never true of the ledger if one of those was
  -- lost, or if room was freed before they were written.
  if so_far.lost or (so_far.claimed and state.room > args.cursor) then return 'again' end
  if proposal.wait and now < (pending and pending.accepted or now) + proposal.wait.wait_ms then
    return keep_waiting(proposal, pending)
  end
  return finish(proposal, apply(proposal.plan))
end

function KINDS.rejection(proposal)
  return finish(proposal)
end

KINDS['repeat'] = function(_, pending)
  return pending and pending.parked and 'parked' or 'again' -- the worker counted on an outcome
end

local function commit(proposal)
  local request, pending = proposal.request, nil
  if request.request_id then
    local digest, event = outcome_of(request.request_id)
    pending = get('pending', request.request_id)
    -- A worker cannot work out the digest of a body that it rejects, yet that request must end too.
    if pending and request.recorded and proposal.kind == 'rejection' then request.digest = pending.digest end
    digest = digest or (pending and pending.digest)
    if digest and digest ~= request.digest then return 'conflict' end
    if event then
      had[request.request_id] = event
      return 'known'
    end
    if request.recorded and not pending then return 'forgotten' end
  end
  return KINDS[proposal.kind](proposal, pending)
end

local requests, owners = {}, {}
for i, proposal in ipairs(items) do
  requests[i] = proposal.request
  for owner in pairs(proposal.plan and proposal.plan.owners or NONE) do owners[#owners + 1] = owner end
end
prefetch_requests(requests)
prefetch('accounts', owners)

local results = each(items, function(proposal)
  local result = commit(proposal)
  if proposal.kind == 'selection' and result ~= 'written' then
    so_far.lost = true
    so_far.lost_a_release = so_far.lost_a_release or proposal.failed_boots or proposal.passed ~= nil
  elseif proposal.keep and result ~= 'waiting' and result ~= 'parked' then
    so_far.lost, so_far.lost_a_release = true, true
  end
  return result
end)
if moved_a_reservation then made_room() end -- only now, as the batch's own refusals knew of it
state.consumed = math.max(state.consumed, math.min(args.consumed, now))
local receipt = post(now + settings.resend_ms)
-- The mirror keeps these claims, so it must also learn if they are ever rolled back.
if same_history then later('HSET', PREFIX .. 'readers', args.reader, state.seq) end
-- A failed boot or a reservation changes accounts in ways that no plan states.
so_far.alone = so_far.alone and state.room <= args.cursor and (state.reserved or 0) <= args.cursor
return save_and_reply({
  results = results, had = next(had) and had, so_far = so_far, receipt = receipt, bookmark = same_history and state.seq,
})
