-- Operations are stored as JSON, which only conductors read. The latest that ended are kept.

local MOST_ENDED = 100

local function put_operation(operation)
  local id = operation.operation_id
  put('revisions', 'operations', next_seq())
  put('operations', id, not operation.ended and operation.record)
  if not operation.ended then return end
  put('ended_operations', id, operation.record)
  rank('operation_ends', id, state.seq)
  for _, old in ipairs(redis.call('ZRANGE', PREFIX .. 'operation_ends', 0, -MOST_ENDED)) do
    put('ended_operations', old, nil)
    rank('operation_ends', old, nil)
  end
end
