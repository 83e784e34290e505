-- End the leases of a worker that is known to be dead, so that the next sweep frees its work.
--
-- KEYS  leases, worker leases
-- ARGV  the start of its name, up to its process id
local function is_its(name)
  return string.sub(name, 1, #ARGV[1]) == ARGV[1]
end

for _, worker in ipairs(redis.call('ZRANGE', KEYS[2], 0, -1)) do
  if is_its(worker) then
    redis.call('ZADD', KEYS[2], 0, worker)
  end
end
-- It may have read any attempt that has not started. Sending those again costs nothing.
for _, member in ipairs(redis.call('ZRANGE', KEYS[1], 0, -1)) do
  local worker = string.match(member, ' (.+)')
  if not worker or is_its(worker) then
    redis.call('ZADD', KEYS[1], 0, member)
  end
end
return 1
