-- Extend the leader's lease, if it still leads.
--
-- KEYS  leader
-- ARGV  epoch, lease in ms
if redis.call('HGET', KEYS[1], 'epoch') == ARGV[1] then
  even_when_full(KEYS[1])
  redis.call('HSET', KEYS[1], 'until', whole(now + ARGV[2]))
end
return 1
