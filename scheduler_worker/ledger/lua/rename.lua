#!lua
-- needs: books changes removal retired requests notices
--
-- Gives a host a new name. Its account, its last report and its VMs go with it.
--
-- args: old and new (owners); seen, as in define.lua; the new definition and layers; change; event; and
--   residents, each with instance_id and its new allocation, which bears the revision that was read.
-- Replies with false if any of that has changed, or if the new name is taken.

local digest = redis.sha1hex((get('definitions', args.old) or '') .. (get('layers', args.old) or ''))
if digest ~= args.seen or get('definitions', args.new) then return reply(false) end

local account = copy(get('accounts', args.old))
account.used, account.revision = nil, next_seq()
account.defined, state.defined = account.revision, account.revision
put_account(args.new, account)
expect_heartbeat(args.new, account)
for _, each in ipairs(args.residents) do
  if revision_of(get('allocations', each.instance_id)) ~= each.allocation.revision then return reply(false) end
  replace(each.instance_id, each.allocation)
end
end_reservations_on(args.old)
if get('accounts', args.old).used then return reply(false) end -- a VM has just arrived

put('definitions', args.new, args.definition)
put('layers', args.new, args.layers)
put('reports', args.new, get('reports', args.old))
remove_owner(args.old)
unretire(args.new)
rank('owners', args.new, 0)
rank('removed', args.new, nil)
record_change(args.change)
notify_of_host(args.old, 'removed')
notify_of_state(args.new, account)
post(now)
return save_and_reply(true)
