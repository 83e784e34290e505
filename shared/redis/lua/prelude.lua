-- Prepended to every script. Time comes from Redis, never from a process's own clock.
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000) -- milliseconds
local stamp = string.format('%s.%06d', time[1], tonumber(time[2])) -- seconds, as text

local function whole(number)
  return string.format('%.0f', number)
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

