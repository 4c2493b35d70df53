#!lua flags=allow-oom
-- needs: books changes removal retired requests notices
--
-- Deletes hosts or pools that nothing is charged to, or projects' quotas.
--
-- items: owners. args: event, and change, to be recorded with the names of those that went.
-- Replies with those names, and with the owners that stay because they are in use.

local removed, in_use = {}, {}
local results = each(items, function(owner)
  local account, kind, name = get('accounts', owner), string.match(owner, '(.-/)(.*)')
  if account and is_in_use(account) and kind ~= PROJECT then
    in_use[#in_use + 1] = owner
  elseif account and account.revision then
    if kind ~= PROJECT then end_reservations_on(owner) end
    remove_owner(owner)
    removed[#removed + 1] = name
    if kind == HOST then
      retire(owner, {time = now, cordon = account.cordon, cordon_source = account.cordon_source})
      notify_of_host(owner, 'removed')
    end
  end
  return true
end)
record_change(args.change, removed)
post(now)
return save_and_reply({results = results, removed = removed, in_use = in_use})
