"""Collect tools: built-in, Python, YAML, OpenAPI and MCP. It imports `toolbox` and `builtin`."""
