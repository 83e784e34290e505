-- Store a large output beside its job. It expires with the job, and is not kept without one.
--
-- KEYS  the job's hash, its outputs
-- ARGV  the output's digest, the output
even_when_full(KEYS[1]) -- a call that has run must be able to end
local left = redis.call('PTTL', KEYS[1])
if left ~= -2 then
  redis.call('HSET', KEYS[2], ARGV[1], ARGV[2])
end
if left >= 0 then
  redis.call('PEXPIRE', KEYS[2], left)
end
return 1
