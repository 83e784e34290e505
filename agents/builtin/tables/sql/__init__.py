"""The DuckDB side of `query`; start at `engine.py`. Only the confined child process imports it."""
