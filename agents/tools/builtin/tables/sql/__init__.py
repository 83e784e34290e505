"""What the tools do with loaded tables; start at `engine.py`. Only the child process imports it."""
