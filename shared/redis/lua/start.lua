-- Record that attempts start. Only the first worker to present a token may run it.
--
-- KEYS     leases, reports, and workers if these starts are to go ahead even when Redis is full
-- ARGV     worker, lease in ms, then pairs of token and Started
-- Returns  1 or 0 for each token
-- Sends    the accepted messages, in an entry marked `starts`
local worker, deadline = ARGV[1], whole(now + ARGV[2])
local tokens = {}
for i = 3, #ARGV, 2 do
  tokens[#tokens + 1] = ARGV[i]
end

local verdicts, taken, leases, messages = {}, {}, {}, {}
for i, live in ipairs(redis.call('ZMSCORE', KEYS[1], unpack(tokens))) do
  local member = started(tokens[i], worker)
  if live then
    taken[#taken + 1] = tokens[i]
    leases[#leases + 1] = deadline
    leases[#leases + 1] = member
    messages[#messages + 1] = ARGV[2 + 2 * i]
  end
  -- Already started by this worker: the call is a retry after a lost reply.
  verdicts[i] = (live or redis.call('ZSCORE', KEYS[1], member)) and 1 or 0
end
if #taken > 0 then
  if KEYS[3] then
    even_when_full(KEYS[3])
  end
  send(KEYS[2], worker, messages, 'starts', '')
  redis.call('ZADD', KEYS[1], unpack(leases))
  redis.call('ZREM', KEYS[1], unpack(taken))
end
return verdicts
