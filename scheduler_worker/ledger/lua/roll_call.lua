#!lua flags=allow-oom
--
-- Notes that a worker is alive, or leaving.
--
-- args: worker, leaving, silence_ms after which a worker counts as gone.
-- Replies with the live workers.

local workers = PREFIX .. 'workers'
redis.call('ZADD', workers, args.leaving and 0 or now, args.worker)
redis.call('ZREMRANGEBYSCORE', workers, 0, now - args.silence_ms)
return reply(redis.call('ZRANGE', workers, 0, -1))
