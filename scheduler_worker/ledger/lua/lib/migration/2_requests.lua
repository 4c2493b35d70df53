-- Format 1 kept all of an instance's pending requests in one value, in requests_of.

migration_step({
  name = 'requests by instance', format = 2, hash = 'pending',
  visit = function(request_id, pending) index_request(request_id, pending, 0) end,
  finish = function() later('UNLINK', PREFIX .. 'requests_of') end,
})
