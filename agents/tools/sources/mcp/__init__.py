"""Tools from MCP servers. Start at `server.py`.

`entry.py` has their settings. The other files import the SDK, which is an extra and slow to load.
"""
