-- Format 1 did not list the moves or the waiting requests' reasons, and had failures only among the events.

migration_step({
  name = 'moves', format = 2, hash = 'allocations',
  visit = function(id, allocation)
    if allocation.target then rank('moves', id, 0) end
  end,
})

migration_step({
  name = 'reasons and failures', format = 2, hash = 'pending',
  visit = function(request_id, pending) count_reason(request_id, pending, pending.place_in_line and 0) end,
  -- It listed the failures among its latest 2,000 events.
  finish = function() read_events('XREVRANGE', '+', '-', 2000, keep_if_failure) end,
})
