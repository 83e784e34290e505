-- Read several hashes at one moment, in one round trip, unless that would take long.
--
-- KEYS     the hashes
-- ARGV     the most fields of one hash, and the bytes after which no more hashes are read
-- Returns  the fields and values of each; none for a key that is no hash; 0 for one left unread
local hashes, room = {}, tonumber(ARGV[2])
for i, key in ipairs(KEYS) do
  local count = redis.pcall('HLEN', key)
  if type(count) == 'table' or count == 0 then
    hashes[i] = {}
  elseif count > tonumber(ARGV[1]) or room < 0 then
    hashes[i] = 0
  else
    hashes[i] = redis.call('HGETALL', key)
    for at = 2, 2 * count, 2 do
      room = room - #hashes[i][at]
    end
  end
end
return hashes
