-- Rewrite a conversation, unless it has changed since it was read, and give turns to others.
--
-- KEYS     the conversation, then the others
-- ARGV     its last turn as it was read, then for each key a JSON list of the turns to put first
-- Returns  1, or 0 if it has changed
if redis.call('LINDEX', KEYS[1], -1) ~= ARGV[1] then
  return 0
end
local left = redis.call('PTTL', KEYS[1])
redis.call('UNLINK', KEYS[1])
for i, key in ipairs(KEYS) do
  local turns = cjson.decode(ARGV[i + 1])
  for at = #turns, 1, -1 do
    redis.call('LPUSH', key, turns[at])
  end
  if left > 0 and redis.call('PTTL', key) == -1 then
    redis.call('PEXPIRE', key, left)
  end
end
return 1
