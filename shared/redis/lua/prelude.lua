-- Prepended to every script. Time comes from Redis, never from a process's own clock.
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000) -- milliseconds
local stamp = string.format('%s.%06d', time[1], tonumber(time[2])) -- seconds, as text

local function whole(number)
  return string.format('%.0f', number)
end

-- At `maxmemory` Redis refuses a script's first write, unless that is a deletion, and none after
-- it. So a script that ends work, or keeps a lease, first deletes a field that no hash has.
local function even_when_full(hash)
  redis.call('HDEL', hash, '')
end

-- Call it before any write. Writing nothing to a string changes nothing, but can be refused.
local function is_full(string_key)
  local reply = redis.pcall('SETRANGE', string_key, 0, '')
  return type(reply) == 'table' and string.find(reply.err or '', 'OOM', 1, true) ~= nil
end

-- In the set of leases an attempt is its bare token until it starts, and `token worker` after.
local function started(token, worker)
  return token .. ' ' .. worker
end

-- Messages are JSON that Lua joins and never parses: cjson would change users' values.
local function send(reports, worker, messages, ...)
  if #messages > 0 then
    local list = '[' .. table.concat(messages, ',') .. ']'
    redis.call('XADD', reports, '*', 'worker', worker, 'at', stamp, 'messages', list, ...)
  end
end

local function lost(member)
  return '{"kind":"lost","token":"' .. string.match(member, '^%S+') .. '"}'
end

