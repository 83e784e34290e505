-- Note that an HTTP request has had its reply, unless a later copy has started something else.
--
-- KEYS     the request
-- ARGV     what it started, and the seconds to remember it from now
if redis.call('HGET', KEYS[1], 'started') == ARGV[1] then
  redis.call('HSET', KEYS[1], 'replied', 1)
  redis.call('EXPIRE', KEYS[1], ARGV[2])
end
