-- Pass a message from an isolated call to its Executor. The first RQ worker to ask owns the call.
--
-- KEYS     the RQ job, the call's stream, leases
-- ARGV     RQ worker, token, the Executor, seconds to keep the keys, and perhaps a message
--          ('' is a heartbeat)
-- Returns  1 if the call may go on: it is this worker's, not stopped, and its token is live
if redis.call('EXISTS', KEYS[1]) == 0 then
  return 0
end
redis.call('HSETNX', KEYS[1], 'owner', ARGV[1])
if redis.call('HGET', KEYS[1], 'owner') ~= ARGV[1] then
  return 0
end
if ARGV[5] then
  redis.call('XADD', KEYS[2], 'MAXLEN', 64, '*', 'message', ARGV[5])
  redis.call('EXPIRE', KEYS[1], ARGV[4])
  redis.call('EXPIRE', KEYS[2], ARGV[4])
end
local live = redis.call('ZSCORE', KEYS[3], started(ARGV[2], ARGV[3]))
  or redis.call('ZSCORE', KEYS[3], ARGV[2])
return live and 1 - redis.call('HEXISTS', KEYS[1], 'stop') or 0
