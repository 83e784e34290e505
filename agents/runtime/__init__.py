"""What the worker loop is built from. It imports `shared`, and no handler or tool."""
