#!lua flags=allow-oom
-- needs: failures
--
-- Drops the oldest failures, by age and by the memory that they take, until it runs out of time.
--
-- args: retention_ms, max_bytes.
-- Replies with whether there may be more to drop.

local dropped = 0
while not must_stop() do
  local member = redis.call('ZRANGE', PREFIX .. 'failure_index', '(all/', '(all0', 'BYLEX', 'LIMIT', dropped, 1)[1]
  if not member then break end
  local field, ms = string.match(member, '^all/((%d+)-%d+)')
  if tonumber(ms) >= now - args.retention_ms and state.failure_bytes <= args.max_bytes then break end
  index_failure(field, redis.call('HGET', PREFIX .. 'failures', field), -1)
  later('HDEL', PREFIX .. 'failures', field)
  spend(2, 0)
  dropped = dropped + 1
end
return dropped > 0 and save_and_reply(must_stop()) or reply(false)
