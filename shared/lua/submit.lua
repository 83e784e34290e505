-- Add a job to the inbox, unless its backlog is full.
--
-- KEYS     inbox, and for a job with an id its hash, events and result
-- ARGV     the backlog's limit, then the entry's fields
-- Returns  the entry's id, or false
if redis.call('XLEN', KEYS[1]) >= tonumber(ARGV[1]) then
  return false
end
local entry = redis.call('XADD', KEYS[1], '*', unpack(ARGV, 2))
-- A refused job leaves its id free. Its result goes now, or a reader would take it for this job's.
if KEYS[2] and string.find(redis.call('HGET', KEYS[2], 'job') or '', '"refused":true', 1, true) then
  redis.call('DEL', KEYS[2], KEYS[3], KEYS[4])
end
return entry
