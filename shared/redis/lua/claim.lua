-- Record what an HTTP request starts, unless an earlier copy of the request has done so.
--
-- KEYS     the request
-- ARGV     what it would start, the seconds to remember that, and 1 if a copy that has had its
--          reply still counts
-- Returns  what the request stands for
local held = redis.call('HMGET', KEYS[1], 'started', 'replied')
if held[1] and (not held[2] or ARGV[3] == '1') then
  return held[1]
end
redis.call('DEL', KEYS[1])
redis.call('HSET', KEYS[1], 'started', ARGV[1])
redis.call('EXPIRE', KEYS[1], ARGV[2])
return ARGV[1]
