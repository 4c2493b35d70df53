#!lua flags=allow-oom
--
-- Brings a mirror up to date by one page. Each stage is reached only when those before it are
-- complete: changed owners, the log of writes to groups, groups that the reader lacks, and last,
-- in that same instant, the named instances, which of the named requests have an outcome, and the
-- site's rules and policy, and the reservations, if they have changed.
--
-- Each reader leaves the ledger's counter here as a bookmark. A ledger that was flushed, replaced or rolled
-- back has lost that bookmark or has an older one, and the reader is told to start over.
--
-- args: reader, bookmark (absent to start), cursor, defined (the cursor up to which the reader has every
--   definition), group_log (its place in that log, absent if it keeps no group), groups, instances, requests.
-- Replies with false to start over, or with the page and its accounts, log entries, groups and allocations.

local OWNERS_AT_ONCE, ENTRIES_AT_ONCE, LARGEST_GROUP_SENT = 200, 10, 1000
local readers = PREFIX .. 'readers'

local bookmark = tonumber(redis.call('HGET', readers, args.reader))
if args.bookmark and not (bookmark and bookmark >= args.bookmark) then return reply(false) end
if not bookmark and redis.call('HLEN', readers) >= MOST_READERS then redis.call('DEL', readers) end
if state.seq ~= bookmark then redis.call('HSET', readers, args.reader, state.seq) end

-- Records go out in the msgpack that they are stored in: unpacking them here would double the cost.
local PACKED_FALSE = '\194'
local function packed_list(records)
  return struct.pack('>BI4', 0xdd, #records) .. table.concat(records)
end

local page = {owners = {}, definitions = {}, cursor = args.cursor, bookmark = state.seq, group_log = args.group_log}
local accounts, entries, groups, allocations = {}, {}, {}, {}

local function read_owners()
  local any_redefined = (state.defined or 0) > args.defined
  repeat
    local owners = redis.call('ZRANGE', PREFIX .. 'changes', string.format('(%d', page.cursor), '+inf',
      'BYSCORE', 'LIMIT', 0, OWNERS_AT_ONCE)
    local count, bytes = #accounts, 0
    for i, account in ipairs(read_in_chunks(PREFIX .. 'accounts', owners)) do
      account = account or PACKED_FALSE
      page.owners[count + i], accounts[count + i], bytes = owners[i], account, bytes + #account
      if any_redefined and ((cmsgpack.unpack(account) or NONE).defined or 0) > args.defined then
        page.definitions[#page.definitions + 1] = {owners[i], get('definitions', owners[i])}
        if must_stop() then break end
      end
    end
    spend(#owners, bytes)
    if #owners == OWNERS_AT_ONCE or (owners[1] and must_stop()) then
      page.cursor = tonumber(redis.call('ZSCORE', PREFIX .. 'changes', page.owners[#page.owners]))
      if must_stop() then return false end
    end
  until #owners < OWNERS_AT_ONCE
  page.cursor = state.seq
  return true
end

local function read_group_log()
  local last = state.group_log or 0
  while page.group_log and page.group_log < last do
    if must_stop() then return false end
    local first = string.format('0-%d', page.group_log + 1)
    local found = redis.call('XRANGE', PREFIX .. 'group_log', first, '+', 'COUNT', ENTRIES_AT_ONCE)
    if not found[1] or found[1][1] ~= first then
      page.group_log = nil -- the reader has fallen behind what the log keeps
      return false
    end
    for _, entry in ipairs(found) do
      entries[#entries + 1] = entry[2][2]
      spend(1, #entry[2][2])
    end
    page.group_log = page.group_log + #found
  end
  page.group_log = last
  return true
end

-- A large group goes without its members. The reader scans for them, and then replays the log.
local function read_groups()
  for _, key in ipairs(args.groups) do
    if must_stop() then return false end
    local head, hash = redis.call('HGET', PREFIX .. 'groups', key), PREFIX .. 'places:' .. key
    local large = head and redis.call('HLEN', hash) > LARGEST_GROUP_SENT
    local flat, ids, places = head and not large and redis.call('HGETALL', hash) or {}, {}, {}
    for i = 1, #flat / 2 do ids[i], places[i] = flat[2 * i - 1], flat[2 * i] end
    local packed = packed_list({
      head or PACKED_FALSE, large and PACKED_FALSE or cmsgpack.pack(ids), packed_list(places),
    })
    groups[#groups + 1] = packed
    spend(2, #packed)
    if large then return false end
  end
  return true
end

local function read_site()
  local site = {}
  for i, field in ipairs(redis.call('HKEYS', PREFIX .. 'site')) do site[i] = {field, get('site', field)} end
  return site
end

-- The IDs of all, and the records of those that the reader lacks.
local function read_reservations()
  local key, changed = PREFIX .. 'reserved', {}
  for i, id in ipairs(redis.call('ZRANGE', key, string.format('(%d', args.defined), '+inf', 'BYSCORE')) do
    changed[i] = {id, get('reservations', id)}
  end
  return {ids = redis.call('ZRANGE', key, 0, -1), changed = changed}
end

if read_owners() and read_group_log() and read_groups() then
  page.now, page.pending, page.answered = now, redis.call('HLEN', PREFIX .. 'pending'), {}
  if (state.site or 0) > args.defined then page.site = read_site() end
  if (state.reserved or 0) > args.defined then page.reservations = read_reservations() end
  local outcomes, prefix = {}, PREFIX .. 'outcome:'
  for i, id in ipairs(args.requests) do outcomes[i] = prefix .. id end
  if #outcomes > CHUNK or (outcomes[1] and redis.call('EXISTS', unpack(outcomes)) > 0) then -- seldom
    for i, key in ipairs(outcomes) do
      if redis.call('EXISTS', key) == 1 then page.answered[#page.answered + 1] = args.requests[i] end
    end
  end
  for i, raw in ipairs(read_in_chunks(PREFIX .. 'allocations', args.instances)) do
    allocations[i] = raw or PACKED_FALSE
  end
end
return packed_list({
  cmsgpack.pack(page), packed_list(accounts), packed_list(entries), packed_list(groups), packed_list(allocations),
})
