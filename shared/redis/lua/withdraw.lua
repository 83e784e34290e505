-- Stop an isolated call. One that has no owner yet will never get one.
--
-- KEYS     the RQ job, the RQ queue
-- ARGV     token
-- Returns  1 if an RQ worker owns the call, and so will report its end
redis.call('LREM', KEYS[2], 0, ARGV[1])
redis.call('HSET', KEYS[1], 'stop', 1)
redis.call('HSETNX', KEYS[1], 'owner', '')
if redis.call('HGET', KEYS[1], 'owner') ~= '' then
  return 1
end
redis.call('EXPIRE', KEYS[1], 60) -- long enough to refuse an `enqueue` that was on its way
return 0
