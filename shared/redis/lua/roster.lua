-- List the workers whose leases are running, whether or not a Coordinator has swept lately.
--
-- KEYS     workers, worker leases
-- Returns  their WorkerInfos
local workers = {}
for _, name in ipairs(redis.call('ZRANGEBYSCORE', KEYS[2], whole(now), '+inf')) do
  workers[#workers + 1] = redis.call('HGET', KEYS[1], name) or nil
end
return workers
