#!lua flags=allow-oom
-- needs: books
--
-- Cordons a host, or without a reason uncordons it. Claims planned before either are refused.
--
-- args: owner, reason, and keep_reason to leave an existing cordon as it is.
-- Replies with false if there is no such host.

local account = get('accounts', args.owner)
if not account then return reply(false) end
if account.cordon ~= args.reason and not (account.cordon and args.keep_reason) then
  account.cordon, account.revision = args.reason, next_seq()
  put_account(args.owner, account)
  if not args.reason then made_room() end
end
return save_and_reply(true)
