"""Tools for tables: `query` and `csv_stats`. They may import `files`."""
