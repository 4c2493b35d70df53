#!lua flags=allow-oom,no-cluster
--
-- Moves waiting messages into a lease, in one step, so that a consumer's death loses none.
-- A lease that was not acknowledged in time is handed out first.
--
-- KEYS: the sorted set of leases by deadline, a name for a new lease, and the queue's lists in
--   priority order. A lease is a list: how often it has been delivered, then its messages.
-- ARGV: the most messages, the bytes at which to stop, and a lease's life in milliseconds.
-- Replies with the lease's name, followed by its list; or with nothing.

local SMALL, AT_ONCE = 2000, 8 -- small messages are popped a few at a time, and any excess put back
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
    local follows_a_small_one = #items > 1 and #items[#items] < SMALL
    local messages = redis.call('RPOP', KEYS[i], follows_a_small_one and math.min(AT_ONCE, most + 1 - #items) or 1)
    if not messages then break end
    local count = 0
    while count < #messages and bytes < most_bytes do
      count = count + 1
      items[#items + 1], bytes = messages[count], bytes + #messages[count]
    end
    for extra = #messages, count + 1, -1 do redis.call('RPUSH', KEYS[i], messages[extra]) end
  end
end
if #items == 1 then return {} end
redis.call('RPUSH', lease, unpack(items))
redis.call('ZADD', leases, now + life, lease)
return {lease, unpack(items)}
