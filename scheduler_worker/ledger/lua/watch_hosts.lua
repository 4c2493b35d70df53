#!lua flags=allow-oom
-- needs: books requests notices
--
-- Announces hosts that have fallen silent, and those that were and need no heartbeat any more.
--
-- While no conductor runs, or Redis is away, no heartbeat can arrive. That silence says nothing
-- about a host, so after such a gap each has its whole period again before it is announced.
--
-- args: limit, event.
-- Replies with the names of those that fell silent.

local LONGEST_GAP_MS = 5000

local listening_since = tonumber(redis.call('GET', PREFIX .. 'listening')) or now
redis.call('SET', PREFIX .. 'listening', listening_since, 'PX', LONGEST_GAP_MS)

local silent = {}
local due = redis.call('ZRANGE', PREFIX .. 'heartbeats_due', 0, now - 1, 'BYSCORE', 'LIMIT', 0, args.limit)
each(due, function(owner)
  local account = get('accounts', owner) or {}
  local stale = is_stale(account) or nil
  if stale and not account.silent and now <= listening_since + account.heartbeat_ms then
    rank('heartbeats_due', owner, listening_since + account.heartbeat_ms)
    return true
  end
  if stale ~= account.silent then
    account.silent = stale
    put('accounts', owner, account)
    notify_of_state(owner, account)
    silent[#silent + 1] = stale and string.sub(owner, #HOST + 1)
  end
  expect_heartbeat(owner, account)
  return true
end)
if not due[1] then return reply(silent) end
post(now)
return save_and_reply(silent)
