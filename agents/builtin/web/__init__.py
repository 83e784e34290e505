"""Tools for the web. They reach the network only through `fetch.py`."""
