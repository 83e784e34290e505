"""Read a file into a typed table; start at `loading.py`. Only the child process imports it."""
