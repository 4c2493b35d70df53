#!lua flags=allow-oom
--
-- Writes something. WAIT covers only its own connection's writes, so after a mere read it would
-- vouch for data that no replica has.

return reply(redis.call('INCR', PREFIX .. 'fence'))
