-- Format 1 called a host's failed boots `witnesses`, and did not list hosts by when a heartbeat is due.

migration_step({
  name = 'hosts', format = 2, hash = 'accounts',
  visit = function(owner, account)
    if account.heartbeat_ms then expect_heartbeat(owner, account) end
    if account.witnesses then
      account.failed_boots, account.witnesses = account.witnesses, nil
      put('accounts', owner, account)
    end
  end,
})
