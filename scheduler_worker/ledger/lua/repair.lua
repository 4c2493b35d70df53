#!lua flags=allow-oom
-- needs: books
--
-- Mends what an audit found, although the ledger has moved on since its snapshot.
--
-- Counters are corrected by the difference, which later claims and releases do not disturb; that
-- must happen once only, hence the count of repairs. Anything else is touched only if it is still
-- as the audit saw it.
--
-- args: repairs (the count at the snapshot), counters {owner, resource, difference},
--   fields {hash, field, seen, right}, and releases {instance_id, revision}.
-- Replies with how many were mended, or false if another repair came first.

if (state.repairs or 0) ~= args.repairs then return reply(false) end
state.repairs = args.repairs + 1

local function equal(a, b)
  if type(a) ~= 'table' or type(b) ~= 'table' then return a == b end
  for key, value in pairs(a) do
    if not equal(value, b[key]) then return false end
  end
  for key in pairs(b) do
    if a[key] == nil then return false end
  end
  return true
end

local mended = #args.counters
for _, fix in ipairs(args.counters) do charge(fix.owner, {[fix.resource] = fix.difference}, 1) end
for _, fix in ipairs(args.fields) do
  if equal(get(fix.hash, fix.field), fix.seen) then
    put(fix.hash, fix.field, fix.right)
    mended = mended + 1
  end
end
for _, fix in ipairs(args.releases) do
  if revision_of(get('allocations', fix.instance_id)) == fix.revision then
    replace(fix.instance_id, nil)
    mended = mended + 1
  end
end
made_room()
return save_and_reply(mended)
