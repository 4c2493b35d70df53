-- What confirm and abort share: telling a repeat from a mismatch.

local CLAIMS_REMEMBERED = 4

local function was_settled(allocation, how)
  for _, past in ipairs(allocation.settled or {}) do
    if past[1] == args.claim then return past[2] == how end
  end
  return false
end

-- Notes how a claim ended, as the allocation ceases to name it.
local function retire(allocation, claim, how)
  allocation.settled = allocation.settled or {}
  table.insert(allocation.settled, 1, {claim, how})
  allocation.settled[CLAIMS_REMEMBERED + 1] = nil
end

local function no_instance()
  local known_once = redis.call('EXISTS', PREFIX .. 'history:' .. args.instance_id) == 1
  return reply({result = known_once and 'gone' or 'unknown'})
end

local function done(allocation)
  return save_and_reply({result = 'done', allocation = allocation})
end
