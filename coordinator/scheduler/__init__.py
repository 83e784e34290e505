"""The pure scheduler; start at `core.py`. It imports no Redis, event loop, clock or storage."""
