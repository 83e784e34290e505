"""Build a turn's request: its tools, messages and reply schema. It imports no strategy."""
