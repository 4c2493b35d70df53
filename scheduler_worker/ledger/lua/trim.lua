#!lua flags=allow-oom
-- needs: stream
--
-- Drops a bounded number of the oldest events, with their explanations, by age and by count.
-- It stops short of any that is not yet published.
--
-- args: limit, max_events.
-- Replies with how many went, and whether it ran out of time.

local events = PREFIX .. 'events'
local excess = redis.call('XLEN', events) - args.max_events
local last = excess > 0 and math.huge or now - settings.retention_ms
local unpublished = redis.call('ZRANGE', PREFIX .. 'unpublished', 0, 0, 'WITHSCORES')[2]
last = math.min(last, (tonumber(unpublished) or state.clock + 1) - 1)
if last < 0 then return reply({trimmed = 0}) end

local trimmed, limit = 0, excess > 0 and math.min(excess, args.limit) or args.limit
local more = read_events('XRANGE', '-', string.format('%d', last), limit, function(id)
  state.trimmed, trimmed = id, trimmed + 1
end)
if trimmed == 0 then return reply({trimmed = 0}) end
later('XTRIM', events, 'MAXLEN', excess + args.max_events - trimmed)
return save_and_reply({trimmed = trimmed, more = more})
