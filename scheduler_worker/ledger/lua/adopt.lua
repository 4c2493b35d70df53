#!lua
-- needs: books
--
-- Writes allocations for what already runs, whatever they overfill.
--
-- args: adoptions, each with instance_id, the revision planned on, the owners' revisions, and the
--   allocation (absent to remove it).
-- Replies with whether each was written; if not, the caller looks again.

local function adopt(adoption)
  if revision_of(get('allocations', adoption.instance_id)) ~= adoption.revision then return false end
  for owner, revision in pairs(adoption.owners) do
    if revision_of(get('accounts', owner)) ~= revision then return false end
  end
  if adoption.allocation and not states_the_rules(adoption.allocation) then return false end
  replace(adoption.instance_id, adoption.allocation)
  made_room() -- it may have shrunk, or brought an affinity group to a new domain
  return true
end

local results = {}
for i, adoption in ipairs(args.adoptions) do results[i] = adopt(adoption) end
return save_and_reply(results)
