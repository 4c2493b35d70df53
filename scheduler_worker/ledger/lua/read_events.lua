#!lua flags=no-writes
-- needs: stream
--
-- Reads events without their explanations.
--
-- args: after (a bound as XRANGE takes it), limit, and backwards.
-- Replies with the events, the last one's entry, the last entry trimmed, and whether it ran out of time.

local page = {events = {}, trimmed = state.trimmed}
local command, last = 'XRANGE', '+'
if args.backwards then command, last = 'XREVRANGE', '-' end
page.more = read_events(command, args.after, last, args.limit, function(id, event)
  page.events[#page.events + 1], page.last = event, id
end)
return reply(page)
