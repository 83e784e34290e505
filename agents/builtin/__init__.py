"""The built-in tools. A worker imports them all, so each loads its libraries at its first call."""

MODULES = ("ask", "compute", "files", "csv_stats", "read_url")  # those that hold tools
