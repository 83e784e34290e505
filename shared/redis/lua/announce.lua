-- Register a worker and publish its tools, or unregister it.
--
-- KEYS   workers, worker leases, reports, tools, then the queues that it reads
-- ARGV   worker, its WorkerInfo or '' to leave, lease in ms, then pairs of queue and ToolSpecs
-- Sends  an entry that makes the leader read the roster and the tools again
even_when_full(KEYS[1])
redis.call('XADD', KEYS[3], '*', 'roster', ARGV[1])
if ARGV[2] == '' then
  redis.call('HDEL', KEYS[1], ARGV[1])
  redis.call('ZREM', KEYS[2], ARGV[1])
  return 1
end
redis.call('HSET', KEYS[1], ARGV[1], ARGV[2])
redis.call('ZADD', KEYS[2], whole(now + ARGV[3]), ARGV[1])
if #ARGV > 3 then
  redis.call('HSET', KEYS[4], unpack(ARGV, 4))
end
for i = 5, #KEYS do
  redis.pcall('XGROUP', 'CREATE', KEYS[i], 'workers', '0', 'MKSTREAM') -- it may exist
end
return 1
