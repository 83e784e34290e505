-- Renew the leader's lease, and void the attempts and workers whose leases have lapsed.
--
-- KEYS     leader, leases, reports, workers, worker leases, format
-- ARGV     epoch, last sequence number, the leader's lease in ms, an attempt's lease in ms
-- Returns  {time, the live workers, 1 if Redis is full}, or false if the leader must rebuild
-- Sends    Lost for each voided attempt
local leader = redis.call('HMGET', KEYS[1], 'epoch', 'seq', 'swept', 'calm')
if leader[1] ~= ARGV[1] or leader[2] ~= ARGV[2] then
  return false
end

local full = is_full(KEYS[6])
even_when_full(KEYS[1])

-- A gap between sweeps may mean that Redis was down, and that nobody could renew. Workers then
-- get a grace period, until `calm`, or an outage would interrupt every running call.
local half = ARGV[4] / 2
local calm = tonumber(leader[4] or 0)
if leader[3] and now - leader[3] > half then
  calm = now + half
end
redis.call('HSET', KEYS[1], 'until', whole(now + ARGV[3]), 'swept', whole(now), 'calm', whole(calm))

if now >= calm then
  local voided = {}
  for i, member in ipairs(redis.call('ZRANGEBYSCORE', KEYS[2], '-inf', whole(now))) do
    voided[i] = lost(member)
  end
  redis.call('ZREMRANGEBYSCORE', KEYS[2], '-inf', whole(now))
  send(KEYS[3], '', voided)
  for _, worker in ipairs(redis.call('ZRANGEBYSCORE', KEYS[5], '-inf', whole(now))) do
    redis.call('HDEL', KEYS[4], worker)
    redis.call('ZREM', KEYS[5], worker)
  end
end
return {stamp, redis.call('HVALS', KEYS[4]), full and 1 or 0}
