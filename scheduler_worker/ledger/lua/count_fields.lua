#!lua flags=no-writes
--
-- Counts the fields of many hashes. As a command for each, that would cost the caller ten times as much.
--
-- args: names, of the hashes within the cell.

local counts = {}
for i, name in ipairs(args.names) do counts[i] = redis.call('HLEN', PREFIX .. name) end
return reply(counts)
