-- Pass on a worker's messages whose tokens are live, and do what each does to its token:
--
--   keep   nothing
--   end    void it, so that a second outcome for the same attempt is refused
--   start  make it this worker's, as start.lua does, for a worker that goes ahead
--   claim  refuse any other worker that would claim it. It stays unstarted, and can be revoked
--   open   make it live. It is the token of a step that the message before it has asked for
--
-- KEYS     leases, reports, format, the start of the keys of claims, then queues to trim
-- ARGV     worker, lease in ms, for each of those queues the first id not yet read, then for each
--          message: its token, one of the words above, 1 if it is refused with the message before
--          it, and its text, which is empty if only the token is to be checked
-- Returns  {time, 1 or 0 for each message...}
-- Sends    the accepted messages, in an entry marked `ahead` if the worker needs nothing of them
local leases, worker, deadline = KEYS[1], ARGV[1], whole(now + ARGV[2])
local full = is_full(KEYS[3])
redis.call('ZREM', leases, '') -- as in even_when_full

-- Two workers read one assignment if Redis forgets their group in between.
local function claim(token)
  local key = KEYS[4] .. token
  return redis.call('SET', key, worker, 'NX', 'EX', 600) or redis.call('GET', key) == worker
end

local result, messages, accepted, ahead = {stamp}, {}, true, true
for i = #KEYS - 1, #ARGV, 4 do
  local token, effect, message = ARGV[i], ARGV[i + 1], ARGV[i + 3]
  local own = started(token, worker)
  local has_started = redis.call('ZSCORE', leases, own)
  accepted = accepted or ARGV[i + 2] ~= '1'
  if has_started and (effect == 'start' or effect == 'open') then
    accepted = true -- the call is a retry after a lost reply
  elseif effect == 'open' then
    accepted = accepted and redis.call('ZADD', leases, deadline, token)
  -- A node can skip, wait, expand or fail without having started.
  elseif not (accepted and (has_started or redis.call('ZSCORE', leases, token))) then
    accepted = false
  elseif effect == 'claim' and not claim(token) then
    accepted = false
  elseif effect == 'start' and full then
    redis.call('ZREM', leases, token)
    messages[#messages + 1], accepted = lost(token), false
  else
    messages[#messages + 1] = message ~= '' and message or nil
    if effect == 'end' or effect == 'start' then
      redis.call('ZREM', leases, has_started and own or token)
    end
    if effect == 'start' then
      redis.call('ZADD', leases, deadline, own)
    end
  end
  result[#result + 1] = accepted and 1 or 0
  ahead = ahead and (ARGV[i + 6] == '1' or (accepted and effect == 'start'))
end

if ahead then
  send(KEYS[2], worker, messages, 'ahead', '')
else
  send(KEYS[2], worker, messages)
end
for i = 5, #KEYS do
  redis.call('XTRIM', KEYS[i], 'MINID', ARGV[i - 2])
end
return result
