#!lua
-- needs: books plan
--
-- Writes plans for what already runs. No guard applies: they may overfill a host or break a group.
--
-- args: plans.
-- Replies with whether each was written; if not, the caller looks again.

local function adopt(plan)
  if not (instances_as_planned(plan) and fleet_as_planned(plan)) then return false end
  apply(plan)
  made_room() -- a VM may have shrunk, or brought an affinity group to a new domain
  return true
end

local results = {}
for i, plan in ipairs(args.plans) do results[i] = adopt(plan) end
return save_and_reply(results)
