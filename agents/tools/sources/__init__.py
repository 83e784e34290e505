"""Collect a worker's tools: built-in, Python, YAML, OpenAPI and MCP. Start at `registry.py`.

`skills.py` reads the skills that agents route to.
It may import `builtin`, `toolbox` and the layers below those.
"""
