-- Set a string if it is as expected, and return whether it was. Empty text stands for no key.
--
-- KEYS  the string
-- ARGV  expected, value, seconds until it expires (0: never)
if (redis.call('GET', KEYS[1]) or '') ~= ARGV[1] then
  return 0
end
if ARGV[2] == '' then
  redis.call('DEL', KEYS[1])
elseif ARGV[3] == '0' then
  redis.call('SET', KEYS[1], ARGV[2])
else
  redis.call('SET', KEYS[1], ARGV[2], 'EX', ARGV[3])
end
return 1
