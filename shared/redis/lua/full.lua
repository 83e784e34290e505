-- Say whether Redis is at `maxmemory`. It needs no INFO, which an ACL may forbid.
--
-- KEYS     format
-- Returns  1 or 0
return is_full(KEYS[1]) and 1 or 0
