"""The built-in tools. A worker imports them all, so each loads its libraries at its first call."""

# The modules that hold tools.
MODULES = (
    "ask",
    "compute",
    "files.read_write",
    "tables.csv_stats",
    "tables.query",
    "web.read_url",
    "files.edit",
    "files.search",
    "web.http_request",
    "web.read_feed",
    "web.search_web",
    "ask_human",
    "shell.bash",
    "peers",
    "remember",
)
