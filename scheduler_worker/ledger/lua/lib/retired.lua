-- The hosts that were removed last. One that was cordoned comes back so, whoever defines it.

local forgotten, retiring = 0, 0

local function unretire(owner)
  local status = get('retired', owner)
  if status then
    put('retired', owner, nil)
    rank('retirements', owner, nil)
  end
  return status
end

-- `status` has the time, and any cordon and cordon_source.
local function retire(owner, status)
  put('retired', owner, status)
  rank('retirements', owner, status.time)
  retiring = retiring + 1
  if redis.call('ZCARD', PREFIX .. 'retirements') + retiring > MOST_TOMBSTONES then
    unretire(redis.call('ZRANGE', PREFIX .. 'retirements', forgotten, forgotten)[1])
    forgotten = forgotten + 1
  end
end
