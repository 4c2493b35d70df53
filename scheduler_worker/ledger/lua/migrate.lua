#!lua flags=allow-oom
-- needs: books requests stream migration
--
-- Takes a ledger of an older format one page further towards this one.
--
-- The first call sets the new format, which shuts out older releases, and every other script
-- refuses to run until the last call. The place reached is saved with each page, so any process
-- can carry on from it, and several can at once.
--
-- args: migrating.
-- Replies with the name of the step that it is at, or false when all are done.

local PAGE = 20

if format < FORMAT then
  state.migration = state.migration or {from = format, done = {}, cursor = '0'}
end
local progress = state.migration
if not progress then return reply(false) end

for _, step in ipairs(STEPS) do
  while step.format > progress.from and not progress.done[step.name] do
    if must_stop() then return save_and_reply(step.name) end
    local found = redis.call('HSCAN', PREFIX .. step.hash, progress.cursor, 'COUNT', PAGE)
    spend(1, 0)
    for i = 1, #found[2], 2 do
      step.visit(found[2][i], get(step.hash, found[2][i]))
    end
    progress.cursor = found[1]
    if progress.cursor == '0' then
      if step.finish then step.finish() end
      progress.done[step.name] = true
      return save_and_reply(step.name) -- the next step scans what this one wrote
    end
  end
end
state.migration = nil
return save_and_reply(false)
