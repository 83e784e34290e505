"""The workflow that runs a model's Python program in Monty, where tools are its only way out."""

import atexit
import re
from functools import cache
from typing import TYPE_CHECKING, Any

from pentabus.agents.workflows.definition import workflow
from pentabus.agents.workflows.flow import CallFailed, Flow
from pentabus.agents.workflows.program_rewrite import rewritten
from pentabus.shared.errors import InputError, SettingsError, ToolError
from pentabus.shared.plans.workflows import PROGRAM
from pentabus.shared.values import Json, shorten

if TYPE_CHECKING:
    from pydantic_monty import Monty

_MOST_CALLS = 1000
_LONGEST_ERROR = 1500
_MOST_PRINTED = 1024 * 1024
# Monty runs these built-ins, but its type check does not know them.
_UNDECLARED = "from typing import Any\n" + "".join(
    f"{name}: Any\n"
    for name in (
        *("filter", "format", "getattr", "hasattr", "issubclass", "map", "setattr"),
        *("ImportError", "ModuleNotFoundError", "UnboundLocalError"),
        *("UnicodeDecodeError", "UnicodeEncodeError"),
    )
)
_CANNOT_PAUSE = re.compile(r"external function '(\w+)' cannot suspend.*")
_CALL_IT_FIRST = (
    r"\1 cannot be called from a function that is passed to another. "
    "Call it in a for loop first, keep the results in a dict, and look them up here"
)


@workflow(name=PROGRAM)
async def program(
    flow: Flow, code: str, stubs: str, tools: dict[str, list[str]], inputs: dict[str, Json]
) -> Json:
    """`tools` maps each function of the program to its tool's name, then its arguments' names."""
    pool = _pool()
    import pydantic_monty as monty

    limits, printed = flow._limits, monty.CollectString(_MOST_PRINTED)
    options: dict[str, Any] = {
        "limits": {
            "max_feed_duration_secs": limits.program_seconds,
            "max_memory": limits.program_bytes,
        },
        "os_policy": {
            "datetime": flow.started,
            "sleep": "zero",
            "random_start": {"seed": flow.random.getrandbits(60)},
        },
    }
    code, stubs = rewritten(code, tools, inputs), _UNDECLARED + stubs
    paused: bytes | None = None  # while a call runs, the program holds no process
    reply: Any = None
    for _ in range(_MOST_CALLS + 1):
        try:
            with pool.checkout(
                type_check=True, type_check_stubs=stubs, type_check_format="concise", **options
            ) as session:
                if paused is None:
                    at: Any = session.feed_start(code, inputs=inputs, print_callback=printed)
                else:
                    at = session.load_snapshot(paused, print_callback=printed)
                    at = at.resume(reply)
                while not isinstance(at, monty.MontyComplete) and not _is_call(at, tools):
                    at = _go_on(at, tools)
                if isinstance(at, monty.MontyComplete):
                    return _answer(at.output, printed.output)
                paused, (name, *known) = at.dump(), tools[at.function_name]
                listed, named = at.args, at.kwargs
        except monty.MontyError as error:
            shown = error.display() if hasattr(error, "display") else str(error)
            shown = _CANNOT_PAUSE.sub(_CALL_IT_FIRST, shown.strip())
            raise ToolError(shorten(shown, _LONGEST_ERROR)) from None
        try:
            if len(listed) > len(known):
                raise InputError(f"{name} takes {len(known)} arguments")
            reply = {
                "return_value": await flow.call(
                    name, dict(zip(known, listed, strict=False)) | named
                )
            }
        except (CallFailed, InputError) as failure:
            reply = {"exception": RuntimeError(str(failure))}
    raise ToolError(f"a program may make {_MOST_CALLS:,} calls")


def _answer(value: Json, printed: str) -> Json:
    """A query's result stands for its cell, if it has only one."""
    match value:
        case None:
            return printed.strip() or None
        case {"columns": [_], "rows": [[cell]]}:
            return cell
    return value


def _is_call(at: Any, tools: dict[str, list[str]]) -> bool:
    return getattr(at, "function_name", None) in tools and not at.is_os_function


def _go_on(at: Any, tools: dict[str, list[str]]) -> Any:
    """Give a tool that is used as a value a stand-in of its name. Refuse anything else."""
    if getattr(at, "variable_name", None) not in tools:
        return at.resume_auto()

    def stand_in() -> None: ...

    stand_in.__name__ = at.variable_name
    return at.resume(value=stand_in)


@cache
def _pool() -> "Monty":
    try:
        from pydantic_monty import Monty
    except ImportError:
        raise SettingsError("strategy: code needs the extra: pip install '.[code]'") from None
    pool = Monty().__enter__()
    atexit.register(pool.__exit__, None, None, None)
    return pool
