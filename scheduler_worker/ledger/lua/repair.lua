#!lua flags=allow-oom
-- needs: books requests notices
--
-- Mends what an audit found, although the ledger has moved on since its snapshot.
--
-- Counters are corrected by the difference, which later claims and releases do not disturb; that
-- must happen once only, hence the count of repairs. Anything else is touched only if it is still
-- as the audit saw it.
--
-- items: fixes, each with a subject and one of these kinds: counter {owner, resource, difference},
--   mix {vm_kind, difference}, field {hash, field, seen, right}, release {revision}, reservation {request_id}.
-- args: repairs (the count at the snapshot), event.
-- Replies with whether each was mended, or with no results if another repair came first.

if (state.repairs or 0) ~= args.repairs then return reply({results = {}, overtaken = true}) end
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

local done, FIXES = {instance_ids = {}, released = {}, rebuilt = {}}, {}

function FIXES.counter(fix)
  charge(fix.owner, {[fix.resource] = fix.difference}, 1)
  table.insert(done.rebuilt, fix.subject .. ': ' .. fix.resource)
  return true
end

function FIXES.mix(fix)
  count_kind(fix.vm_kind, fix.difference)
  table.insert(done.rebuilt, fix.subject)
  return true
end

function FIXES.field(fix)
  if not equal(get(fix.hash, fix.field), fix.seen) then return false end
  put(fix.hash, fix.field, fix.right)
  table.insert(done.rebuilt, fix.subject)
  return true
end

function FIXES.release(fix)
  if revision_of(get('allocations', fix.subject)) ~= fix.revision then return false end
  local old = replace(fix.subject, nil)
  table.insert(done.instance_ids, fix.subject)
  table.insert(done.released, {instance_id = fix.subject, host = old.site.host, project = old.project})
  return true
end

function FIXES.reservation(fix)
  if get('pending', fix.request_id) or not reserve(fix.request_id, nil) then return false end
  table.insert(done.rebuilt, fix.subject)
  return true
end

local results = each(items, function(fix) return FIXES[fix.kind](fix) end)
if done.released[1] or done.rebuilt[1] then notify('audit.repaired', done) end
made_room()
post(now)
return save_and_reply({results = results})
