-- Read the records of several jobs in one round trip.
--
-- KEYS     the jobs' hashes
-- Returns  each one's JobRecord, or false
local records = {}
for i, key in ipairs(KEYS) do
  records[i] = redis.call('HGET', key, 'job')
end
return records
