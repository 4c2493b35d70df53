#!lua
-- needs: books plan guard changes
--
-- Writes plans for what already runs. They may overfill a host or break a group.
--
-- items: plans, of which one that edits a VM has a `change` to record.
-- Replies with 'written', 'again' or 'overflow' for each.

local function adopt(plan)
  if not (instances_as_planned(plan) and fleet_as_planned(plan)) then return 'again' end
  local applied = apply(plan)
  if overflows(applied) then
    undo(applied)
    return 'overflow'
  end
  made_room() -- a VM may have shrunk, or brought an affinity group to a new domain
  if plan.change then record_change(plan.change) end
  return 'written'
end

return save_and_reply({results = each(items, adopt)})
