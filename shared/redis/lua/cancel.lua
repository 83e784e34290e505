-- Add a cancel to the inbox, even if Redis is full.
--
-- KEYS     inbox, leader
-- ARGV     the entry's fields and values
-- Returns  its id
even_when_full(KEYS[2])
return redis.call('XADD', KEYS[1], '*', unpack(ARGV))
