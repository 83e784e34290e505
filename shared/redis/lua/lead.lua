-- Become the leading Coordinator, unless another one's lease is still running.
--
-- KEYS     leader, format
-- ARGV     name, lease in ms, format version
-- Returns  {the new epoch, or 0 to stand by, or -1 if the data is of a newer format; time}
local format = tonumber(redis.call('GET', KEYS[2]) or ARGV[3])
if not format or format > tonumber(ARGV[3]) then
  return {-1, stamp}
end
local holder = redis.call('HMGET', KEYS[1], 'name', 'until', 'epoch')
if holder[1] and holder[1] ~= ARGV[1] and tonumber(holder[2]) > now then
  return {0, stamp}
end
-- Using the clock keeps epochs, and so tokens, increasing even if Redis restarted empty.
local epoch = whole(math.max(tonumber(holder[3] or 0) + 1, now))
even_when_full(KEYS[1])
redis.call('HSET', KEYS[1], 'name', ARGV[1], 'epoch', epoch, 'seq', 0, 'until', whole(now + ARGV[2]))
redis.call('SET', KEYS[2], ARGV[3])
return {epoch, stamp}
