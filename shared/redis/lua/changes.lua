-- Read, for several jobs at one moment, the nodes that their events have named since a given one.
--
-- KEYS     for each job, its hash, its variables and its events
-- ARGV     the most fields or events of one job, the bytes after which no more jobs are read, and
--          for each job the last event that the reader has had, or ''
-- Returns  for each job its last event, 1 if the fields are only the changed ones, the fields and
--          the variables. Only the event, for a job that is too large
local most, room = tonumber(ARGV[1]), tonumber(ARGV[2])

-- Return nothing if the event is gone, as it is when Redis has lost data, or if too many follow.
local function changed_fields(events, after)
  local entries = redis.call('XRANGE', events, after, '+', 'COUNT', most)
  if #entries == 0 or #entries == most or entries[1][1] ~= after then
    return nil
  end
  local names, seen = {'job', 'private'}, {}
  local function want(path)
    if path and not seen[path] then
      seen[path] = true
      for _, kind in ipairs({'d:', 's:', 'i:', 'o:', 'x:'}) do
        names[#names + 1] = kind .. path
      end
    end
  end
  want('')
  for n = 2, #entries do
    local kind, data = entries[n][2][2], entries[n][2][4]
    if kind == 'plan.added' then
      for path, parent in string.gmatch(data, '"node":"([^"]*)".-"parent":"([^"]*)"') do
        want(path)
        want(parent)
      end
    elseif kind == 'job.resumed' then
      return nil
    elseif string.sub(kind, 1, 5) == 'node.' then
      want(string.match(data, '"node":"([^"]*)"'))
    end
  end
  return #names <= most and names or nil
end

local jobs = {}
for i = 1, #KEYS / 3 do
  local hash, variables, events, after = KEYS[3 * i - 2], KEYS[3 * i - 1], KEYS[3 * i], ARGV[i + 2]
  local last = redis.call('XREVRANGE', events, '+', '-', 'COUNT', 1)[1]
  local names, fields = after ~= '' and room >= 0 and changed_fields(events, after), nil
  if names then
    fields = {}
    for n, value in ipairs(redis.call('HMGET', hash, unpack(names))) do
      if value then
        fields[#fields + 1] = names[n]
        fields[#fields + 1] = value
      end
    end
  elseif room >= 0 and redis.call('HLEN', hash) <= most then
    fields = redis.call('HGETALL', hash)
  end
  jobs[i] = {last and last[1] or ''}
  if fields and redis.call('HLEN', variables) <= most then
    jobs[i] = {jobs[i][1], names and 1 or 0, fields, redis.call('HGETALL', variables)}
    for at = 2, #fields, 2 do
      room = room - #fields[at]
    end
  end
end
return jobs
