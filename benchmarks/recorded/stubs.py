"""Declare the stub tools, whose handlers pass each call to the script of their job."""

from collections.abc import Awaitable, Callable
from typing import Any

from benchmarks.recorded.case import Stub
from pentabus import Context

_PREFIX = "handle_"


def declared(stub: Stub) -> dict[str, Any]:
    """An entry for `tools` in the settings, where a tool can bring a JSON Schema of its own."""
    return vars(stub) | {"handler": f"{__name__}.{_PREFIX}{stub.name}"}


def __getattr__(name: str) -> Callable[..., Awaitable[Any]]:
    """A handler is named by an import path and is not told its tool, so each tool gets its own."""
    if not name.startswith(_PREFIX):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    async def handle(job_context: Context, **arguments: Any) -> Any:
        return job_context.context.run(name.removeprefix(_PREFIX), arguments)

    return handle
