#!lua flags=allow-oom,no-cluster
--
-- Moves waiting messages into a lease, in one step, so that a consumer's death loses none.
-- A lease that was not acknowledged in time is handed out first.
--
-- KEYS: the sorted set of leases by deadline, a name for a new lease, and the queue's lists in
--   priority order. A lease is a list: how often it has been delivered, then its messages.
-- ARGV: the most messages, the bytes at which to stop, and a lease's life in milliseconds.
-- Replies with the lease's name, followed by its list; or with nothing.

local leases, lease = KEYS[1], KEYS[2]
local most, most_bytes, life = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local orphan = redis.call('ZRANGE', leases, 0, now, 'BYSCORE', 'LIMIT', 0, 1)[1]
if orphan then
  local items = redis.call('LRANGE', orphan, 0, -1)
  if items[1] then
    items[1] = items[1] + 1
    redis.call('LSET', orphan, 0, items[1])
    redis.call('ZADD', leases, now + life, orphan)
    return {orphan, unpack(items)}
  end
  redis.call('ZREM', leases, orphan)
end

local items, bytes = {1}, 0
for i = 3, #KEYS do
  while #items <= most and bytes < most_bytes do
    local message = redis.call('RPOP', KEYS[i])
    if not message then break end
    items[#items + 1], bytes = message, bytes + #message
  end
end
if #items == 1 then return {} end
redis.call('RPUSH', lease, unpack(items))
redis.call('ZADD', leases, now + life, lease)
return {lease, unpack(items)}
