#!lua flags=allow-oom
--
-- Opens the journal, or keeps it open a while longer. It closes by itself when readers stop asking.
--
-- args: ttl_ms, and start: the reader's first entry, if it has one.
-- Replies with a new entry's ID; or false if `start` is gone, and so perhaps other writes too.

local journal = PREFIX .. 'journal'
if args.start and not redis.call('XRANGE', journal, args.start, args.start)[1] then return reply(false) end
local entry = redis.call('XADD', journal, '*', 'writes', cmsgpack.pack({}))
redis.call('PEXPIRE', journal, args.ttl_ms)
return reply({entry = entry, now = now, seq = state.seq, repairs = state.repairs or 0})
