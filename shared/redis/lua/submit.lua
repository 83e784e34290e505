-- Add jobs to the inbox, as far as its backlog allows. The first job of an id claims that id.
--
-- KEYS     inbox
-- ARGV     the backlog's limit, then for each job: its digest ('' to compare nothing), the number
--          of the entry's words, those words, the number of the job's keys (none if it has no id),
--          and those keys, its hash first
-- Returns  for each job its entry's id, or false if there is no room, or 'taken' if a different job
--          has its id, or 'unsure' if a job without a digest has
local CLAIM_SECONDS = 30 * 86400 -- in case the entry is lost; admission replaces the claim
local room = tonumber(ARGV[1]) - redis.call('XLEN', KEYS[1])

local function submit(digest, words, keys)
  local stored = keys[1] and redis.call('HMGET', keys[1], 'job', 'claim') or {}
  local refused = stored[1] and string.find(stored[1], '"refused":true', 1, true)
  local record = not refused and stored[1]
  local first = record and string.match(record, '"digest":"(%x+)"') or stored[2]
  if digest ~= '' and (record or first) and first ~= digest then
    return first and 'taken' or 'unsure'
  elseif room < 1 then
    return false
  end
  room = room - 1
  local entry = redis.call('XADD', KEYS[1], '*', unpack(words))
  if refused then -- it leaves its id free. Delete its result, or it would pass for this job's
    redis.call('DEL', unpack(keys))
  end
  if digest ~= '' and not record then
    redis.call('HSET', keys[1], 'claim', digest)
    redis.call('EXPIRE', keys[1], CLAIM_SECONDS)
  end
  return entry
end

local entries, at = {}, 2
while at <= #ARGV do
  local keys = at + tonumber(ARGV[at + 1]) + 2
  local last = keys + tonumber(ARGV[keys])
  entries[#entries + 1] =
    submit(ARGV[at], {unpack(ARGV, at + 2, keys - 1)}, {unpack(ARGV, keys + 1, last)})
  at = last + 1
end
return entries
