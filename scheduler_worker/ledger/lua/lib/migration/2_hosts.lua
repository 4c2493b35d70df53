-- Format 1 called a host's failed boots `witnesses`.

migration_step({
  name = 'hosts', format = 2, hash = 'accounts',
  visit = function(owner, account)
    if account.witnesses then
      account.failed_boots, account.witnesses = account.witnesses, nil
      put('accounts', owner, account)
    end
  end,
})
