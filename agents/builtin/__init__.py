"""The built-in tools. A worker imports them all, so each loads its libraries at its first call."""

# The modules that hold tools.
MODULES = (
    "ask",
    "compute",
    "files",
    "csv_stats",
    "query",
    "read_url",
    "edit_file",
    "search_files",
    "http_request",
    "read_feed",
    "search_web",
    "ask_human",
    "bash",
    "peers",
    "remember",
)
