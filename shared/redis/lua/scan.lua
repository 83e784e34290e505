-- One page of SCAN. As a script with a key, it runs on the namespace's node of a Cluster.
--
-- KEYS     any key of the namespace
-- ARGV     the cursor, the pattern
-- Returns  {the next cursor, keys}
return redis.call('SCAN', ARGV[1], 'MATCH', ARGV[2], 'COUNT', 1000)
