-- Add jobs to the inbox, as far as its backlog allows.
--
-- KEYS     inbox
-- ARGV     the backlog's limit, then for each job: the number of the entry's words, those words,
--          the number of the job's keys (none if it has no id), and those keys, its hash first
-- Returns  for each job its entry's id, or false
local room = tonumber(ARGV[1]) - redis.call('XLEN', KEYS[1])
local entries, at = {}, 2
while at <= #ARGV do
  local keys = at + tonumber(ARGV[at]) + 1
  local last = keys + tonumber(ARGV[keys])
  local entry = #entries < room and redis.call('XADD', KEYS[1], '*', unpack(ARGV, at + 1, keys - 1))
  -- A refused job leaves its id free. Delete its result, or it would pass for this job's.
  local record = entry and last > keys and redis.call('HGET', ARGV[keys + 1], 'job')
  if record and string.find(record, '"refused":true', 1, true) then
    redis.call('DEL', unpack(ARGV, keys + 1, last))
  end
  entries[#entries + 1] = entry
  at = last + 1
end
return entries
