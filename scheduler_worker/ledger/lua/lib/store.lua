-- Comes before every script: the arguments, the clock, and writes that wait for `save`.
--
-- Redis does not roll back. So a script changes only these staged copies while it decides, and
-- `save` writes them at its end: an error on the way leaves the ledger as it was.
--
-- KEYS[1] is {cell}:format, and KEYS[2] is ABSENT in ledger/connection.py.
-- ARGV[1] is the script's arguments, followed for a batch by its items, and
-- ARGV[2] the cell's settings: all in msgpack, as is every value in a hash. docs/ledger.md lists the keys, and
-- ledger/constants.py the constants that come before this file.

local PREFIX = string.sub(KEYS[1], 1, -#'format' - 1)
local pairs, ipairs, next, unpack = pairs, ipairs, next, unpack -- a global takes longer to find
local NONE = {} -- to loop over, in place of a list that is absent
local CHUNK = 4000 -- Lua's `unpack` fails at 8,000 items

local args, items = cmsgpack.unpack(ARGV[1])
local settings = cmsgpack.unpack(ARGV[2])

local stored = redis.call('MGET', KEYS[1], PREFIX .. 'state')
local format = tonumber(stored[1]) or FORMAT
if format > FORMAT then return redis.error_reply('NEWERFORMAT the ledger has the newer format ' .. format) end
local state = stored[2] and cmsgpack.unpack(stored[2]) or {seq = 0, room = 0, clock = 0, consumed = 0}
if (format < FORMAT or state.migration) and not args.migrating then
  return redis.error_reply('OLDERFORMAT the ledger must be migrated first')
end

if state.policy then -- a stored policy replaces the caller's own settings
  settings.max_builds, settings.penalty_ms = state.policy.max_builds, state.policy.penalty_ms
end

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

-- Revisions, change marks and event numbers all come from this one counter.
local function next_seq()
  state.seq = state.seq + 1
  return state.seq
end

-- Says that a request which was refused before might fit now.
local function made_room()
  state.room = next_seq()
end

-- Redis serves nobody else while a script runs. So work is counted, very roughly in microseconds,
-- and a script with many items stops once it has done its share.
local MOST_WORK, WORK_PER_ACCESS, BYTES_PER_WORK = 25000, 4, 20
local work = 0

local function spend(accesses, bytes)
  work = work + accesses * WORK_PER_ACCESS + bytes / BYTES_PER_WORK
end

local function must_stop()
  return work > MOST_WORK
end

-- The results of as many items as there is time for; the caller sends the rest again.
-- `handle` returns nil for an item that it has begun but had no time to finish.
local function each(list, handle)
  local results = {}
  for i, item in ipairs(list) do
    results[i] = handle(item)
    if results[i] == nil or must_stop() then break end
  end
  return results
end

local function read_in_chunks(key, fields)
  local values = {}
  for first = 1, #fields, CHUNK do
    local reply = redis.call('HMGET', key, unpack(fields, first, math.min(first + CHUNK - 1, #fields)))
    if #fields <= CHUNK then return reply end
    for i = 1, #reply do values[first + i - 1] = reply[i] end
  end
  return values
end

local function write_in_chunks(command, key, words, count)
  for first = 1, count, CHUNK do
    redis.call(command, key, unpack(words, first, math.min(first + CHUNK - 1, count)))
  end
end

local function within(tables, name)
  local found = tables[name]
  if not found then
    found = {}
    tables[name] = found
  end
  return found
end

-- By hash or sorted set, then by field. `false` stands for absent.
local known, written, ranked, commands = {}, {}, {}, {}

-- Reads in one call what `get` would read one by one. Large records are left for it to count and unpack.
local function prefetch(hash, fields)
  local values = within(known, hash)
  for i, raw in ipairs(read_in_chunks(PREFIX .. hash, fields)) do
    if values[fields[i]] == nil and not (raw and #raw > 1000) then values[fields[i]] = raw and cmsgpack.unpack(raw) end
  end
end

local function get(hash, field)
  local values = known[hash] or within(known, hash)
  local value = values[field]
  if value == nil then
    local raw = redis.call('HGET', PREFIX .. hash, field)
    spend(1, raw and #raw or 0)
    value = raw and cmsgpack.unpack(raw)
    values[field] = value
  end
  return value or nil
end

local function put(hash, field, value)
  local values, fields = known[hash] or within(known, hash), written[hash] or within(written, hash)
  values[field] = value or false
  if not fields[field] then fields[field], work = true, work + WORK_PER_ACCESS end
end

local function rank(zset, member, score)
  within(ranked, zset)[member] = score or false
  work = work + WORK_PER_ACCESS
end

local function later(...)
  commands[#commands + 1] = {...}
  work = work + WORK_PER_ACCESS
end

local GROUP_LOG_ENTRIES, WRITES_PER_ENTRY = 1000, 200

-- Mirrors keep large groups from look to look, and follow the writes to them in a short log.
local function log_group_writes()
  local writes, count = {}, 0
  local function append()
    state.group_log = (state.group_log or 0) + 1
    later('XADD', PREFIX .. 'group_log', 'MAXLEN', '~', GROUP_LOG_ENTRIES,
      string.format('0-%d', state.group_log), 'writes', cmsgpack.pack(writes))
    writes, count = {}, 0
  end
  for hash, fields in pairs(written) do
    if hash == 'groups' or string.sub(hash, 1, #'places:') == 'places:' then
      local values = known[hash]
      for field in pairs(fields) do
        within(writes, hash)[field], count = values[field], count + 1
        if count == WRITES_PER_ENTRY then append() end
      end
    end
  end
  if count > 0 then append() end
end

local function save()
  log_group_writes()
  -- An audit or export opens the journal, to learn what changed behind its scan.
  local journal = next(written) and redis.call('EXISTS', PREFIX .. 'journal') == 1 and {}
  local sets, deletes = {}, {} -- the lists serve every hash
  for hash, fields in pairs(written) do
    local key, values, set, deleted = PREFIX .. hash, known[hash], 0, 0
    for field in pairs(fields) do
      local value = values[field]
      if value then
        sets[set + 1], sets[set + 2], set = field, cmsgpack.pack(value), set + 2
      else
        deletes[deleted + 1], deleted = field, deleted + 1
      end
      if journal then journal[#journal + 1] = {hash, field, value} end
    end
    write_in_chunks('HSET', key, sets, set)
    write_in_chunks('HDEL', key, deletes, deleted)
  end
  for zset, members in pairs(ranked) do
    local adds, removes = {}, {}
    for member, score in pairs(members) do
      if score then
        adds[#adds + 1] = string.format('%d', score) -- quicker than Redis's own conversion
        adds[#adds + 1] = member
      else
        removes[#removes + 1] = member
      end
    end
    write_in_chunks('ZADD', PREFIX .. zset, adds, #adds)
    write_in_chunks('ZREM', PREFIX .. zset, removes, #removes)
  end
  for _, command in ipairs(commands) do redis.call(unpack(command)) end
  if journal then
    redis.call('XADD', PREFIX .. 'journal', 'MINID', '~', now - 3600000, '*', 'writes', cmsgpack.pack(journal))
  end
  redis.call('MSET', KEYS[1], FORMAT, PREFIX .. 'state', cmsgpack.pack(state))
end

-- Every script ends in one of these two.
local function reply(value)
  return cmsgpack.pack(value)
end

local function save_and_reply(value)
  save()
  return cmsgpack.pack(value)
end
