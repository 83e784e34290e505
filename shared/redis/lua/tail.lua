-- Read what has been added to a list since a reader last saw it. Its start may have been trimmed.
--
-- KEYS     the list
-- ARGV     the last item that the reader has, and the most items to look back
-- Returns  the list's length, its first item, and the items after the reader's; or
--          false if that is not among the last ones
local added = {}
for back = 1, tonumber(ARGV[2]) do
  local item = redis.call('LINDEX', KEYS[1], -back)
  if not item then
    break
  elseif item == ARGV[1] then
    return {redis.call('LLEN', KEYS[1]), redis.call('LINDEX', KEYS[1], 0), added}
  end
  table.insert(added, 1, item)
end
return false
