-- End the leader's lease early, so that a standby takes over at once.
--
-- KEYS  leader
-- ARGV  name
if redis.call('HGET', KEYS[1], 'name') == ARGV[1] then
  even_when_full(KEYS[1])
  redis.call('HSET', KEYS[1], 'until', 0)
end
return 1
