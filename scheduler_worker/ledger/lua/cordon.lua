#!lua flags=allow-oom
-- needs: books changes
--
-- Cordons hosts, or without a reason uncordons them. Claims planned before either are refused.
-- An import's `source` may change only a cordon of its own; anyone else's cordon takes that over.
--
-- args: hosts, each with name and reason; source; keep_reason to leave an existing cordon's reason;
--   and change, to be recorded with the names of the hosts that changed.
-- Replies with those names, or with the name of a host that is unknown.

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
for _, host in ipairs(args.hosts) do
  local account = get('accounts', HOST .. host.name)
  if not account then return reply({unknown = host.name}) end
  if cordon(account, host.reason) then
    put_account(HOST .. host.name, account)
    changed[#changed + 1] = host.name
  end
end
record_change(args.change, changed)
return save_and_reply({changed = changed})
