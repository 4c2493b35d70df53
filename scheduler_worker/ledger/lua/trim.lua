#!lua flags=allow-oom
--
-- Drops a bounded number of the oldest events, with their explanations, by age and by count.
-- It stops short of any that is not yet published.
--
-- args: limit, max_events.
-- Replies with how many went.

local events = PREFIX .. 'events'
local excess = redis.call('XLEN', events) - args.max_events
local last = excess > 0 and math.huge or now - settings.retention_ms
local unpublished = redis.call('ZRANGE', PREFIX .. 'unpublished', 0, 0, 'WITHSCORES')[2]
last = math.min(last, (tonumber(unpublished) or state.clock + 1) - 1)
if last < 0 then return reply(0) end

local count = excess > 0 and math.min(excess, args.limit) or args.limit
local oldest = redis.call('XRANGE', events, '-', string.format('%d', last), 'COUNT', count)
if not oldest[1] then return reply(0) end

state.trimmed = oldest[#oldest][1]
later('XTRIM', events, 'MAXLEN', excess + args.max_events - #oldest)
return save_and_reply(#oldest)
