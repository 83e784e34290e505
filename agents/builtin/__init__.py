"""The built-in tools. A worker imports them all, so each loads its libraries at its first call."""
