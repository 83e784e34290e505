-- Apply one batch of the leader's effects, whole or not at all.
--
-- KEYS     leader, leases, reports
-- ARGV     epoch, sequence number, number of tokens to revoke, those tokens,
--          then each write as its length followed by its words
-- Returns  {time, the errors of single writes...}, or false if the leader must rebuild
local leader = redis.call('HMGET', KEYS[1], 'epoch', 'seq')
local step = tonumber(ARGV[2]) - tonumber(leader[2] or 0)
if leader[1] ~= ARGV[1] or (step ~= 0 and step ~= 1) then
  return false
end
local result = {stamp}
if step == 0 then -- sent again because the reply was lost
  return result
end

-- Redis refuses a script's first write when it is out of memory or read-only, and none after it.
redis.call('HSET', KEYS[1], 'seq', ARGV[2])

-- Lua has no rollback. A key that somebody overwrote costs its own write and no other.
local at = 4 + tonumber(ARGV[3])
while at <= #ARGV do
  local last = at + tonumber(ARGV[at])
  local reply = redis.pcall(unpack(ARGV, at + 1, last))
  if type(reply) == 'table' and reply.err then
    result[#result + 1] = ARGV[at + 2] .. ': ' .. reply.err
  end
  at = last + 1
end

-- Only an attempt that has not started has a bare token. If it has, its Started is on the way.
local revoked = {}
for i = 4, 3 + tonumber(ARGV[3]) do
  if redis.call('ZREM', KEYS[2], ARGV[i]) == 1 then
    revoked[#revoked + 1] = lost(ARGV[i])
  end
end
send(KEYS[3], '', revoked)
return result
