"""Tools that read, write and search files. They reach the disk only through `workspace.py`."""
