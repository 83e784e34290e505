-- Read several hashes at one moment, in one round trip.
--
-- KEYS     the hashes
-- Returns  the fields and values of each; none for a key that is no hash
local hashes = {}
for i, key in ipairs(KEYS) do
  local reply = redis.pcall('HGETALL', key)
  hashes[i] = reply.err and {} or reply
end
return hashes
