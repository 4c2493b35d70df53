-- Format 1 did not count the VMs of each kind.

migration_step({
  name = 'kinds of VM', format = 2, hash = 'allocations',
  visit = function(id, allocation)
    if not get('counted', id) then book_kind(allocation, 1) end
    put('counted', id, 1)
  end,
  finish = function() later('UNLINK', PREFIX .. 'counted') end,
})
