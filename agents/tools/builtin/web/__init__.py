"""Tools for the web. They may import `files`, and reach the network only through `fetch.py`."""
