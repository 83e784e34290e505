"""The DuckDB side of `query`; start at `engine.py`. Only the query's child process imports it."""
