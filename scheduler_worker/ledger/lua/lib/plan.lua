-- A plan is changes to instances, written whole or not at all. ledger/plan.py gives its fields.

local function instances_as_planned(plan)
  for _, change in ipairs(plan.changes) do
    if revision_of(get('allocations', change.instance_id)) ~= change.revision then return false end
  end
  return true
end

-- Whether the hosts, pools and groups that a plan claims are defined as its planner saw them.
local function fleet_as_planned(plan)
  for owner, revision in pairs(plan.owners) do
    if revision_of(get('accounts', owner)) ~= revision then return false end
  end
  for _, change in ipairs(plan.changes) do
    local new, old = change.allocation, get('allocations', change.instance_id)
    if type(new) == 'table' and not states_the_rules(new, old) then return false end
  end
  return true
end

-- Stages a plan. Returns what it changed: a list of {id, old, new}, where either may be nil.
local function apply(plan)
  local applied = {}
  for _, change in ipairs(plan.changes) do
    local id, new = change.instance_id, change.allocation
    if new ~= 'same' then applied[#applied + 1] = {id = id, old = replace(id, new), new = new} end
  end
  return applied
end

local function undo(applied)
  for i = #applied, 1, -1 do swap(applied[i].id, applied[i].new, applied[i].old) end
end
