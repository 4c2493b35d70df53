#!lua flags=no-writes
-- needs: stream
--
-- Reads events without their explanations.
--
-- args: after (a bound as XRANGE takes it) and limit.
-- Replies with the events, the last one's entry, the last entry trimmed, and whether it ran out of time.

local page = {events = {}, trimmed = state.trimmed}
page.more = read_events('XRANGE', args.after, '+', args.limit, function(id, event)
  page.events[#page.events + 1], page.last = event, id
end)
return reply(page)
