#!lua flags=allow-oom
-- needs: books changes
--
-- Frees the instances that their source no longer has, unless they have changed since they were read.
--
-- items: each with instance_id and revision. args: change, to be recorded with the IDs freed.
-- Replies with those IDs.

local freed = {}

local function forget(item)
  if revision_of(get('allocations', item.instance_id)) ~= item.revision then return false end
  replace(item.instance_id, nil)
  made_room()
  freed[#freed + 1] = item.instance_id
  return true
end

local results = each(items, forget)
record_change(args.change, freed)
return save_and_reply({results = results, freed = freed})
