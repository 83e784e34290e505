-- Pass on a worker's messages whose tokens are live. A final message ends its token, so a second
-- outcome for the same attempt is refused.
--
-- KEYS     leases, reports, then queues to trim
-- ARGV     worker, for each of those queues the first id not yet read,
--          then triples of token, 1 if the message is final, and the message
-- Returns  1 or 0 for each message
-- Sends    the accepted messages
local worker, first = ARGV[1], #KEYS
local members = {}
for i = first, #ARGV, 3 do
  members[#members + 1] = started(ARGV[i], worker)
end

local verdicts, ended, messages = {}, {}, {}
for i, live in ipairs(redis.call('ZMSCORE', KEYS[1], unpack(members))) do
  local at, member = first + 3 * (i - 1), members[i]
  if not live then -- a node can skip, wait, expand or fail without having started
    member = ARGV[at]
    live = redis.call('ZSCORE', KEYS[1], member)
  end
  verdicts[i] = live and 1 or 0
  if live then
    messages[#messages + 1] = ARGV[at + 2]
    if ARGV[at + 1] == '1' then
      ended[#ended + 1] = member
    end
  end
end
redis.call('ZREM', KEYS[1], '') -- as in even_when_full
send(KEYS[2], worker, messages)
if #ended > 0 then
  redis.call('ZREM', KEYS[1], unpack(ended))
end
for i = 3, #KEYS do
  redis.call('XTRIM', KEYS[i], 'MINID', ARGV[i - 1])
end
return verdicts
