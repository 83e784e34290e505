"""Lend tools to the peers: Pentabus' built-in ones, and the same checks of arguments."""

import asyncio
import inspect
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from types import SimpleNamespace
from typing import Any

from pydantic import ConfigDict, validate_call

from benchmarks.accuracy.outcomes.task import Task
from pentabus import tool
from pentabus.agents.tools.toolbox.definition import Tool
from pentabus.agents.tools.toolbox.secrets import Secrets
from pentabus.shared.configuration import settings_from


def built_in(task: Task, module: str, name: str) -> Tool:
    """A built-in tool that works in the case's folder, with a stand-in for its Context."""
    original: Tool = getattr(import_module(f"pentabus.agents.tools.builtin.{module}"), name)
    settings = settings_from({}, task.folder)
    ctx = SimpleNamespace(settings=settings, workspace=task.folder, secrets=Secrets(settings))

    @wraps(original.function)
    def call(*args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs, ctx=ctx)
        return asyncio.run(result) if inspect.iscoroutine(result) else result

    signature = inspect.signature(original.function)
    kept = [parameter for parameter in signature.parameters.values() if parameter.name != "ctx"]
    vars(call)["__signature__"] = signature.replace(parameters=kept)
    call.__annotations__ = {k: v for k, v in call.__annotations__.items() if k != "ctx"}
    return task.noted(tool(call, read_only=original.spec.read_only))


def checked(lent: Tool) -> Callable[..., Any]:
    """The tool's function, taking a number for text and text for a number."""
    return validate_call(config=ConfigDict(coerce_numbers_to_str=True))(lent.function)
