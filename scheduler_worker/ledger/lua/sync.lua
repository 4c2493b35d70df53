#!lua flags=allow-oom
--
-- Brings a mirror up to date by one page. With the last page, in the same instant, come the named
-- instances and groups, the groups of those instances, and which of the named requests have an outcome.
--
-- Each reader leaves the ledger's counter here as a bookmark. A ledger that was flushed, replaced or rolled
-- back has lost that bookmark or has an older one, and the reader is told to start over.
--
-- args: reader, bookmark (absent to start), cursor, defined (the cursor up to which the reader has every
--   definition), page, instances, groups, requests.
-- Replies with false to start over, or with the page, its owners' accounts, and the groups.

local readers = PREFIX .. 'readers'

local bookmark = tonumber(redis.call('HGET', readers, args.reader))
if args.bookmark and not (bookmark and bookmark >= args.bookmark) then return reply(false) end
if not bookmark and redis.call('HLEN', readers) >= MOST_READERS then redis.call('DEL', readers) end

-- Records go out in the msgpack that they are stored in: unpacking them here would double the cost.
local PACKED_FALSE = '\194'
local function packed_list(items)
  return struct.pack('>BI4', 0xdd, #items) .. table.concat(items)
end

if state.seq ~= bookmark then redis.call('HSET', readers, args.reader, state.seq) end

local marks = redis.call('ZRANGE', PREFIX .. 'changes', string.format('(%d', args.cursor), '+inf',
  'BYSCORE', 'LIMIT', 0, args.page)
local page = {owners = marks, definitions = {}, more = #marks == args.page, cursor = state.seq, bookmark = state.seq}
if page.more then page.cursor = tonumber(redis.call('ZSCORE', PREFIX .. 'changes', marks[#marks])) end

local accounts = call_in_chunks('HMGET', PREFIX .. 'accounts', marks)
for i, owner in ipairs(marks) do
  if not accounts[i] then
    accounts[i] = PACKED_FALSE
  elseif (state.defined or 0) > args.defined and (cmsgpack.unpack(accounts[i]).defined or 0) > args.defined then
    page.definitions[#page.definitions + 1] = {owner, get('definitions', owner)}
  end
end

local groups = {}
if not page.more then
  page.now, page.pending, page.instances = now, redis.call('HLEN', PREFIX .. 'pending'), {}
  page.answered = {}
  for _, id in ipairs(args.requests) do
    if redis.call('EXISTS', PREFIX .. 'outcome:' .. id) == 1 then page.answered[#page.answered + 1] = id end
  end
  local wanted = {}
  for _, key in ipairs(args.groups) do wanted[key] = true end
  prefetch('allocations', args.instances)
  for _, id in ipairs(args.instances) do
    local allocation = get('allocations', id)
    if allocation then
      page.instances[#page.instances + 1] = {id, allocation}
      for _, group in ipairs(allocation.groups or {}) do
        wanted[allocation.project .. '/' .. group.name] = true
      end
    end
  end
  for key in pairs(wanted) do
    local head = redis.call('HGET', PREFIX .. 'groups', key)
    if head then
      local flat, domains, members = redis.call('HGETALL', PREFIX .. 'members:' .. key), {}, {}
      for i = 1, #flat / 2 do domains[i], members[i] = flat[2 * i - 1], flat[2 * i] end
      groups[#groups + 1] = packed_list({cmsgpack.pack(key), head, cmsgpack.pack(domains), packed_list(members)})
    end
  end
end
return packed_list({cmsgpack.pack(page), packed_list(accounts), packed_list(groups)})
