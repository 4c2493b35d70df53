-- The steps that bring a ledger to this format: one file each in migration/, run in name order.
--
-- A step has a name, the format that it leads to, a hash, and `visit(field, value)`, which is called for
-- each field of that hash and changes the ledger with `put`, `rank` and `later`. A field may be visited
-- twice. `finish()`, if there is one, is called after the last.

local STEPS = {}

local function migration_step(step)
  STEPS[#STEPS + 1] = step
end
