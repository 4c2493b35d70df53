-- needs: mix
--
-- The one way in which usage changes: an instance's allocation is replaced by another, or none.
-- engine/state/allocation.py describes the records, and world.py does the same in memory.

local FAILURES_TO_PENALISE = 3
local REMEMBER_DEPARTURE_MS = 3600000

local marked, highest_total = {}, 0

-- Writes an account, and marks it for the mirrors. A project without a quota is in no mirror,
-- and keeps its account only while it uses something.
local function put_account(owner, account)
  if account.revision and not marked[owner] then
    marked[owner] = true
    rank('changes', owner, next_seq())
  end
  put('accounts', owner, (account.revision or account.used) and account)
end

local function charge(owner, amounts, sign)
  local account = get('accounts', owner) or {}
  local used = account.used or {}
  for resource, amount in pairs(amounts) do
    local total = (used[resource] or 0) + sign * amount
    if total > highest_total then highest_total = total end
    used[resource] = total ~= 0 and total or nil
  end
  account.used = next(used) and used
  put_account(owner, account)
end

-- What a host's preemptible VMs use is counted by band of priority, so that a search for victims
-- need read only the likeliest hosts. `band` in allocation.py says what a band is.
local function count_preemptible(charges, allocation)
  local fraction, exponent = math.frexp(allocation.priority or 0)
  local prefix = string.format('%s/%d/', PREEMPTIBLE, math.floor(2 * fraction) * 2 ^ (exponent - 1))
  local host = HOST .. allocation.site.host
  for resource, amount in pairs(allocation.site.charges[host]) do
    if not string.find(resource, '/', 1, true) then charges[host][prefix .. resource] = amount end
  end
  charges[host][PREEMPTIBLE] = ONE
end

-- For each counter, the most that either of an allocation's sites needs.
local function footprint(allocation)
  if not (allocation.target or allocation.expires or allocation.preemptible) then return allocation.site.charges end
  local charges = {}
  for _, site in ipairs({allocation.site, allocation.target}) do
    for owner, amounts in pairs(site.charges) do
      local held = within(charges, owner)
      for resource, amount in pairs(amounts) do
        held[resource] = math.max(amount, held[resource] or 0)
      end
    end
  end
  if allocation.expires then charges[HOST .. allocation.site.host][BUILDS] = ONE end
  if allocation.preemptible and not allocation.target then count_preemptible(charges, allocation) end
  return charges
end

local function domain_of(site, group)
  return site and site.domains and site.domains[group.name]
end

-- An allocation's distinct domains in a group: none, one, or two while it moves.
local function domains_of(allocation, group)
  local here, there = domain_of(allocation.site, group), domain_of(allocation.target, group)
  if here and there and here ~= there then return {here, there} end
  return {here or there}
end

local function group_key(allocation, group)
  return allocation.project .. '/' .. group.name
end

-- Records where a member is, and for a hard rule counts each domain's members by partition label.
local function book_places(key, id, group, domains, sign)
  if not domains[1] then return end
  local label = group.partition or ''
  put('places:' .. key, id, sign > 0 and {label, domains[1], domains[2]})
  if not HARD_POLICIES[group.policy] then return end
  local hash = 'occupancy:' .. key
  for _, domain in ipairs(domains) do
    local counts = get(hash, domain) or {}
    local count = (counts[label] or 0) + sign
    counts[label] = count > 0 and count or nil
    put(hash, domain, next(counts) and counts)
  end
end

local function book_group(id, allocation, group, sign)
  local key, domains = group_key(allocation, group), domains_of(allocation, group)
  spend(4, 0)
  local head = get('groups', key) or {
    policy = group.policy, scope = group.scope, max_per_domain = group.max_per_domain,
    size = 0, places = 0, straddling = 0,
  }
  head.size = head.size + sign
  head.places = head.places + sign * #domains
  if #domains == 2 then head.straddling = head.straddling + sign end
  put('groups', key, head.size > 0 and head)
  book_places(key, id, group, domains, sign)
end

local function book(id, allocation, sign)
  for owner, amounts in pairs(footprint(allocation)) do charge(owner, amounts, sign) end
  book_kind(allocation, sign)
  put('residents:' .. allocation.site.host, id, sign > 0 and 1)
  if allocation.target then
    put('residents:' .. allocation.target.host, id, sign > 0 and 1)
    rank('moves', id, sign > 0 and 0)
  elseif allocation.expires then -- a hold does not run out during a move
    rank('holds', id, sign > 0 and allocation.expires)
  end
  if allocation.groups then
    for _, group in ipairs(allocation.groups) do book_group(id, allocation, group, sign) end
  end
end

local function swap(id, old, new)
  if old then book(id, old, -1) end
  if new then book(id, new, 1) end
  put('allocations', id, new)
end

-- Stores a reservation, or none, and marks it for the mirrors. reservations.lua books its room.
local function put_reservation(request_id, reservation)
  state.reserved = next_seq()
  put('reservations', request_id, reservation)
  rank('reserved', request_id, reservation and state.reserved)
end

local function victim_left(id, request_id)
  local reservation = get('reservations', request_id)
  for i, victim in ipairs(reservation and reservation.victims or NONE) do
    if victim.instance_id == id then
      table.remove(reservation.victims, i)
      return put_reservation(request_id, reservation)
    end
  end
end

-- `new` must be a table of its own, not the stored allocation changed in place.
local function replace(id, new)
  local old = get('allocations', id)
  if new then
    new.revision, new.since, new.preempted_by = next_seq(), now, old and old.preempted_by
  elseif old and old.preempted_by then
    victim_left(id, old.preempted_by)
  end
  swap(id, old, new)
  for _, site in ipairs(old and {old.site, old.target} or NONE) do
    -- The host's last report may still list the VM, which the audit must not call drift.
    local host = get('accounts', HOST .. site.host)
    if host and host.reported and not get('residents:' .. site.host, id) then
      later('SET', PREFIX .. 'left:' .. site.host .. '/' .. id, now, 'PX', REMEMBER_DEPARTURE_MS)
    end
  end
  return old
end

local function copy(value)
  return cmsgpack.unpack(cmsgpack.pack(value))
end

local function revision_of(record)
  return record and record.revision or 0
end

-- Whether each group that an allocation names has the rule that it states, or no member but `old`.
local function states_the_rules(allocation, old)
  if not allocation.groups then return true end
  local own = {}
  for _, group in ipairs(old and old.groups or NONE) do own[group_key(old, group)] = 1 end
  for _, group in ipairs(allocation.groups) do
    local key = group_key(allocation, group)
    local head = get('groups', key)
    if head and head.size > (own[key] or 0) and (head.policy ~= group.policy or head.scope ~= group.scope
        or head.max_per_domain ~= group.max_per_domain) then
      return false
    end
  end
  return true
end

local function is_stale(account)
  return account.heartbeat_ms and now > account.seen + account.heartbeat_ms
end

-- Lists a host by when its silence is next worth a look. `silent` says that it was announced as stale.
local function expect_heartbeat(owner, account)
  local due = account.heartbeat_ms and account.seen + account.heartbeat_ms
  if account.silent then due = not is_stale(account) and 0 end
  rank('heartbeats_due', owner, due)
end

-- Counts a failed boot against a host. A project is one source however often it retries, so that
-- a bad image penalises no host; a VM that went on to boot elsewhere is a source of its own.
local function blame(host, source)
  local owner = HOST .. host
  local account = get('accounts', owner)
  if not account or settings.penalty_ms == 0 then return end
  local recent, count = {[source] = now}, 1
  for other, at in pairs(account.failed_boots or {}) do
    if other ~= source and at > now - settings.penalty_ms then
      recent[other], count = at, count + 1
    end
  end
  account.failed_boots = recent
  if count >= FAILURES_TO_PENALISE then
    account.failed_boots, account.penalised_until = nil, now + settings.penalty_ms
  end
  put_account(owner, account)
end
