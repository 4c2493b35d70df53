#!lua flags=allow-oom
-- needs: books claims
--
-- Undoes a move: the VM stays as it was, and the destination is freed.
--
-- args: instance_id, claim.
-- Replies as confirm.lua does.

local ABORTS_REMEMBERED = 8

local old = get('allocations', args.instance_id)
if not old then return no_instance() end
if not (old.target and old.target.claim == args.claim) then
  return was_settled(old, 'abort') and done(old) or reply({result = 'mismatch'})
end

local new = copy(old)
new.target = nil
if old.target.host ~= old.site.host then
  new.aborted = new.aborted or {}
  table.insert(new.aborted, 1, old.target.host)
  new.aborted[ABORTS_REMEMBERED + 1] = nil
end
retire(new, args.claim, 'abort')
replace(args.instance_id, new)
made_room()
return done(new)
