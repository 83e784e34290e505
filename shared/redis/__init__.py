"""The Redis layer: connections, failover, and the Lua scripts. The scheduler never imports it."""
