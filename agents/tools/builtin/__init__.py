"""The built-in tools. They may import `toolbox`, `memory` and the layers below those.

To add one:

1. Write a function with `@tool`, here or in the subpackage that fits; `compute.py` is an example.
   Its docstring is what the model reads. Say `read_only=True` or `idempotent=True` if it is so.
   Reach files through `files/workspace.py` and the network through `web/fetch.py`.
   Import slow libraries inside the function, since every worker imports every tool.
2. If its module is new, add it to `MODULES` below.
3. To have it offered in a window that is too small for all tools, list it in `_by_use` in
   `agents/planner/tools.py`.
4. Add a row to `docs/builtin-tools.md` and a test under `tests/agents/tools/builtin/`.
"""

# `sources/registry.py` loads every tool that it finds in these modules.
MODULES = (
    "ask",
    "compute",
    "files.read_write",
    "tables.csv_stats",
    "tables.query",
    "tables.chart",
    "web.read_url",
    "files.edit",
    "files.search",
    "web.http_request",
    "web.read_feed",
    "web.search_web",
    "ask_human",
    "shell.bash",
    "peers",
    "remember",
    "waiting",
)
