-- Read the name of the leading Coordinator.
--
-- KEYS     leader
-- Returns  the name of the Coordinator whose lease is running, or false
local holder = redis.call('HMGET', KEYS[1], 'name', 'until')
return holder[1] and tonumber(holder[2]) > now and holder[1]
