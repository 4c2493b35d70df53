#!lua flags=allow-oom
--
-- Keeps one figure from a survey. It is a script so that an audit works on a full Redis.
--
-- args: name, count.

return reply(redis.call('HSET', PREFIX .. 'findings', args.name, args.count))
