#!lua flags=allow-oom
-- needs: books changes requests notices
--
-- Cordons hosts, or without a reason uncordons them. Claims planned before either are refused.
-- An import's `source` may change only a cordon of its own; anyone else's cordon takes that over.
--
-- items: hosts, each with name and reason.
-- args: source; keep_reason to leave an existing cordon's reason; event; and change, to be recorded
--   with the names of the hosts that changed.
-- Replies with those names. A host that is gone is passed over.

local function cordon(account, reason)
  if account.cordon and args.source and account.cordon_source ~= args.source then return false end
  if account.cordon and args.keep_reason then reason = account.cordon end
  local source = reason and args.source
  if account.cordon == reason and account.cordon_source == source then return false end
  account.cordon, account.cordon_source, account.revision = reason, source, next_seq()
  if not reason then made_room() end
  return true
end

local changed = {}
local results = each(items, function(host)
  local owner = HOST .. host.name
  local account = get('accounts', owner)
  local was_cordoned = account and account.cordon
  if not (account and cordon(account, host.reason)) then return false end
  put_account(owner, account)
  changed[#changed + 1] = host.name
  if host.reason and not was_cordoned then notify_of_host(owner, 'cordoned', account.cordon) end
  if not (host.reason or account.silent) then notify_of_state(owner, account) end
  return true
end)
record_change(args.change, changed)
post(now)
return save_and_reply({results = results, changed = changed})
