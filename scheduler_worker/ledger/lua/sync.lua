#!lua flags=allow-oom
--
-- Brings a mirror up to date by one page. With the last page, in the same instant, come the named
-- instances and groups, and the groups of those instances.
--
-- Each reader leaves its cursor here as a bookmark. A ledger that was flushed, replaced or rolled
-- back has lost that bookmark or has an older one, and the reader is told to start over.
--
-- args: reader, cursor (absent to start), defined (the cursor up to which the reader has every
--   definition), page, instances, groups.

local MOST_READERS = 10000
local readers = PREFIX .. 'readers'

local bookmark = tonumber(redis.call('HGET', readers, args.reader))
if args.cursor and not (bookmark and bookmark >= args.cursor) then return reply({replaced = true}) end
if not bookmark and redis.call('HLEN', readers) >= MOST_READERS then redis.call('DEL', readers) end

local marks = redis.call('ZRANGE', PREFIX .. 'changes', string.format('(%d', args.cursor or 0), '+inf',
  'BYSCORE', 'LIMIT', 0, args.page, 'WITHSCORES')
local owners, accounts, definitions = {}, {}, {}
for i = 1, #marks, 2 do owners[#owners + 1] = marks[i] end
prefetch('accounts', owners)
for i, owner in ipairs(owners) do
  local account = get('accounts', owner)
  accounts[i] = account and account.revision and account or false
  if accounts[i] and account.defined > args.defined then
    definitions[#definitions + 1] = {owner, get('definitions', owner)}
  end
end

local page = {owners = owners, accounts = accounts, definitions = definitions, more = #owners == args.page}
page.cursor = page.more and tonumber(marks[#marks]) or state.seq
if page.cursor ~= bookmark then redis.call('HSET', readers, args.reader, page.cursor) end
if page.more then return reply(page) end

page.now, page.instances, page.groups = now, {}, {}
page.pending = redis.call('HLEN', PREFIX .. 'pending')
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
  local head = get('groups', key)
  if head then
    local domains, flat = {}, redis.call('HGETALL', PREFIX .. 'members:' .. key)
    for i = 1, #flat, 2 do domains[flat[i]] = cmsgpack.unpack(flat[i + 1]) end
    page.groups[#page.groups + 1] = {key, head, domains}
  end
end
return reply(page)
