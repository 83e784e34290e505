-- Commit one batch of the leader's effects atomically. The epoch fences off a deposed leader.
--
-- KEYS     leader, leases, reports, feed
-- ARGV     epoch, sequence number, the writes, then the tokens to revoke. The writes are a JSON
--          list of commands, each a list of strings: one argument costs less than thousands, and
--          cjson leaves what is inside a string alone. The command EVENT, with a job's stream or
--          '', a type and the data, goes both to that stream and to the fleet's feed
-- Returns  {time, the errors of single writes...}, or false if the leader must rebuild
local leader = redis.call('HMGET', KEYS[1], 'epoch', 'seq')
local gap = tonumber(ARGV[2]) - tonumber(leader[2] or 0)
if leader[1] ~= ARGV[1] or (gap ~= 0 and gap ~= 1) then
  return false
end
local result = {stamp}
if gap == 0 then -- a retry after a lost reply
  return result
end

local writes = cjson.decode(ARGV[3])

even_when_full(KEYS[1])
redis.call('HSET', KEYS[1], 'seq', ARGV[2])

-- Lua has no rollback, so use pcall: a key of the wrong type fails only its own write.
local events = {}
for _, write in ipairs(writes) do
  local reply
  if write[1] == 'EVENT' then
    events[#events + 1] = write[4]
    reply = write[2] ~= '' and redis.pcall('XADD', write[2], '*', 'type', write[3], 'data', write[4])
  else
    reply = redis.pcall(unpack(write))
  end
  if type(reply) == 'table' and reply.err then
    result[#result + 1] = write[2] .. ': ' .. reply.err
  end
end
if #events > 0 then
  redis.pcall('XADD', KEYS[4], 'MAXLEN', 300, '*', 'events', '[' .. table.concat(events, ',') .. ']')
  redis.pcall('EXPIRE', KEYS[4], 60)
end

-- Only an attempt that has not started has a bare token. If it has, its Started is on the way.
local revoked = {}
for i = 4, #ARGV do
  if redis.call('ZREM', KEYS[2], ARGV[i]) == 1 then
    revoked[#revoked + 1] = lost(ARGV[i])
  end
end
send(KEYS[3], '', revoked)
return result
