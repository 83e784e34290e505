-- Put an isolated call on its RQ queue, unless it is there or has an owner.
--
-- KEYS     the RQ job, the RQ queue, the key that exists while the queue is served
-- ARGV     token, seconds to keep the keys, then the job's fields
-- Returns  {1 if the call has an owner, 1 if the queue is served}
local owned = redis.call('HEXISTS', KEYS[1], 'owner')
if owned == 0 then
  if redis.call('EXISTS', KEYS[1]) == 0 then
    redis.call('HSET', KEYS[1], unpack(ARGV, 3))
  end
  if not redis.call('LPOS', KEYS[2], ARGV[1]) then
    redis.call('RPUSH', KEYS[2], ARGV[1])
  end
  redis.call('EXPIRE', KEYS[1], ARGV[2])
  redis.call('EXPIRE', KEYS[2], ARGV[2])
end
return {owned, redis.call('EXISTS', KEYS[3])}
