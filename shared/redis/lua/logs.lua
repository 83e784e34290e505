-- Read the first events of several jobs in one round trip.
--
-- KEYS     for each job, its events and its exchanges
-- ARGV     how many events to read of each
-- Returns  for each job, the ids of those events, their data, and the number of its exchanges
local logs = {}
for i = 1, #KEYS, 2 do
  local ids, events = {}, {}
  for n, entry in ipairs(redis.call('XRANGE', KEYS[i], '-', '+', 'COUNT', ARGV[1])) do
    ids[n], events[n] = entry[1], entry[2][4] -- the fields are `type` and `data`
  end
  logs[#logs + 1] = {ids, events, redis.call('LLEN', KEYS[i + 1])}
end
return logs
