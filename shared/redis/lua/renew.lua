-- A worker's heartbeat: extend its own lease and those of its attempts.
--
-- KEYS     leases, worker leases, workers
-- ARGV     worker, lease in ms, then tokens
-- Returns  {1 if the worker is still registered, the tokens that are void}
local worker, deadline = ARGV[1], whole(now + ARGV[2])

local function extend(key, member)
  return redis.call('ZSCORE', key, member) and redis.call('ZADD', key, deadline, member)
end

even_when_full(KEYS[3])
local void = {}
for i = 3, #ARGV do
  if not (extend(KEYS[1], started(ARGV[i], worker)) or extend(KEYS[1], ARGV[i])) then
    void[#void + 1] = ARGV[i]
  end
end
return {extend(KEYS[2], worker) and 1 or 0, void}
