"""The tools that one worker serves."""

import importlib
import pkgutil
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import Any

from pentabus.agents import builtin
from pentabus.agents.toolbox.definition import Tool
from pentabus.agents.toolbox.imports import import_module
from pentabus.shared.catalog import ToolSpec, allows
from pentabus.shared.errors import SettingsError
from pentabus.shared.settings import Settings


class Toolbox:
    """The built-in tools, those of `toolbox.modules` and `extra`, as far as `toolbox.allow` goes.

    A tool of a later source replaces one of the same name from an earlier source.
    """

    def __init__(
        self,
        settings: Settings,
        extra: Sequence[Tool | Callable[..., Any]] = (),
        *,
        only_extra: bool = False,
    ) -> None:
        built_in: list[Tool] = []
        configured: list[Tool] = []
        if not only_extra:
            for name in builtin.MODULES:
                built_in += _tools_of(importlib.import_module(f"pentabus.agents.builtin.{name}"))
            for name in settings.toolbox.modules:
                if not (found := list(_tools_in(name, settings))):
                    raise SettingsError(f'the module "{name}" has no function marked with @tool')
                configured += found
        given = [item if isinstance(item, Tool) else Tool(item) for item in extra]
        tools = _by_name(built_in) | _by_name(configured) | _by_name(given)
        self.tools = {k: tool for k, tool in tools.items() if allows(settings.toolbox.allow, k)}
        self.built_in = frozenset(built_in)

    def specs(self) -> list[ToolSpec]:
        return [tool.spec for tool in self.tools.values()]


def _tools_of(module: ModuleType) -> list[Tool]:
    return [value for value in vars(module).values() if isinstance(value, Tool)]


def _tools_in(name: str, settings: Settings) -> Iterator[Tool]:
    """Find a module's tools. A package that offers none itself stands for its modules."""
    module = import_module(name, settings)
    own = _tools_of(module)
    yield from own
    for inner in pkgutil.iter_modules([] if own else getattr(module, "__path__", [])):
        if not inner.name.startswith("_"):
            yield from _tools_in(f"{module.__name__}.{inner.name}", settings)


def _by_name(tools: list[Tool]) -> dict[str, Tool]:
    named: dict[str, Tool] = {}
    for tool in tools:
        if (first := named.setdefault(tool.name, tool)) is not tool:
            raise SettingsError(
                f'two tools are named "{tool.name}", in {first.__module__} and {tool.__module__}; '
                "give one another name with @tool(name=...)"
            )
    return named
