"""Run each call of a tool with `isolation: process` in its own process, forked by an RQ worker.

The Executor holds the attempt, and puts an Order on an RQ queue (`caller`). An `rq_worker`, one of
a `pool`, records the start, forks the call (`child`), and passes its messages back on a
stream. The last is its Report, sent once its process group has been killed.

It may import the tools and their sources, but no handler.
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass

from pentabus.agents.tools.toolbox import Tool
from pentabus.shared.errors import SettingsError
from pentabus.shared.messages import Assignment, Started
from pentabus.shared.plumbing.codec import RecordCodec
from pentabus.shared.values import Json

KEY_TTL_SECONDS = 3600  # in case the Executor dies before it deletes a call's keys


@dataclass(slots=True)
class Order:
    worker: str  # the Executor's worker, in whose name the start is recorded
    assignment: Assignment
    started: Started
    given: dict[str, Json]
    inputs: dict[str, Json]
    seconds: float


@dataclass(slots=True)
class PrivatePool:
    """What a private worker tells the pool that it starts for itself."""

    queue: str
    tools: dict[str, str]  # those given in Python: name -> import path
    only_extra: bool


ORDER = RecordCodec(Order)


def import_paths(tools: Sequence[Tool], every: bool = False) -> dict[str, str]:
    """Return the import path of each isolated tool, or of `every` one, for another process."""
    return {tool.name: _import_path(tool) for tool in tools if every or tool.options.isolation}


def _import_path(tool: Tool) -> str:
    module = tool.__module__
    if module != "__main__" and module in sys.modules:
        for name, value in vars(sys.modules[module]).items():
            if (value.function if isinstance(value, Tool) else value) is tool.function:
                return f"{module}:{name}"
    raise SettingsError(
        f'tool "{tool.name}" is isolated, so another process must import it. Define it at the top '
        "level of a module: not inside a function, a notebook or the script that is being run"
    )
