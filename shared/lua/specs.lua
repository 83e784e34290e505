-- Read what several jobs were asked to do, in one round trip.
--
-- KEYS     the jobs' hashes
-- Returns  each one's Job without its plan, or false
local specs = {}
for i, key in ipairs(KEYS) do
  specs[i] = redis.call('HGET', key, 'spec')
end
return specs
