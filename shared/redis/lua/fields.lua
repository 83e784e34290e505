-- Read one field of several hashes in one round trip.
--
-- KEYS     the hashes
-- ARGV     the field
-- Returns  each one's value, or false
local values = {}
for i, key in ipairs(KEYS) do
  values[i] = redis.call('HGET', key, ARGV[1])
end
return values
