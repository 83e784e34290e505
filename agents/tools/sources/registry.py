"""The Toolbox: load a worker's tools from every source, and keep those that are allowed."""

import asyncio
import importlib
import logging
import pkgutil
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from difflib import get_close_matches
from functools import partial
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from pentabus.agents.tools import builtin
from pentabus.agents.tools.toolbox.definition import Tool, as_tool
from pentabus.agents.tools.toolbox.imports import import_module
from pentabus.shared import expressions
from pentabus.shared.catalog import ToolSpec, allows
from pentabus.shared.errors import InputError, SettingsError, describe
from pentabus.shared.settings import Settings

if TYPE_CHECKING:
    from pentabus.agents.tools.sources.mcp.server import McpServer

_BUILT_IN = "pentabus.agents.tools.builtin"
_YIELDING = f"{_BUILT_IN}.waiting"  # an agent may take the name of one of its tools
_log = logging.getLogger("pentabus")


class Toolbox:
    """The built-in, installed, configured and `extra` tools that `toolbox.allow` permits.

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
        installed: list[Tool] = []
        configured: list[Tool] = []
        self._servers: list[McpServer] = []
        self._allow = settings.toolbox.allow
        self.changed_at = 0.0  # when an MCP server last changed its tools
        if not only_extra:
            for name in builtin.MODULES:
                built_in += _tools_of(importlib.import_module(f"{_BUILT_IN}.{name}"))
            if settings.tools and "http_request" not in self._allow:
                guarded = partial(self._guarded_urls, settings)
                built_in = [
                    as_tool(partial(tool, guarded=guarded)) if tool.name == "http_request" else tool
                    for tool in built_in
                ]
            for tool in built_in:
                tool.spec.built_in = True
            installed += _installed()
            if not settings.toolbox.search:
                built_in = [tool for tool in built_in if tool.name != "search_web"]
            if "bash" not in settings.toolbox.allow:  # it must be named: a wildcard is not enough
                built_in = [tool for tool in built_in if tool.name != "bash"]
            for name in settings.toolbox.modules:
                # Beside tools that are declared in YAML, a module may hold only their handlers.
                find = _import_tools if settings.tools else _require_tools
                configured += find(name, settings.folder)
            if settings.tools:
                from pentabus.agents.tools.sources.declared import declared_tools

                configured += declared_tools(settings, self._servers)
        given = list(map(as_tool, extra))
        tools = _by_name(built_in) | _by_name(installed) | _by_name(configured) | _by_name(given)
        tools = _with_steps(tools)
        self.tools = {k: tool for k, tool in tools.items() if allows(settings.toolbox.allow, k)}
        for agent in [] if only_extra else _agent_tools(settings):
            if agent.name in tools and tools[agent.name].__module__ != _YIELDING:
                raise SettingsError(f'"{agent.name}" names both an agent and a tool; rename one')
            self.tools[agent.name] = tools[agent.name] = agent
        self.built_in, self.given, self.only_extra = frozenset(built_in), given, only_extra
        if not only_extra:
            _check_approvals(settings.toolbox.approvals, tools)

    def specs(self) -> list[ToolSpec]:
        return [tool.spec for tool in self.tools.values()]

    def _guarded_urls(self, settings: Settings) -> list[str]:
        """`http_request` has a host's headers too, and must not get round its tools' approvals."""
        ruled = [pattern for pattern, rule in settings.toolbox.approvals.items() if rule]
        tools = (tool for tool in self.tools.values() if tool.url)
        return [tool.url for tool in tools if tool.options.approval or allows(ruled, tool.name)]

    async def follow(self, on_change: Callable[[], Awaitable[None]]) -> None:
        """Keep `tools` up to date with the MCP servers, until cancelled."""

        async def swap(server: "McpServer", old: list[Tool]) -> None:
            for tool in old:
                if self.tools.get(tool.name) is tool:
                    del self.tools[tool.name]
            for tool in server.tools:
                is_allowed = allows(self._allow, tool.name)
                if is_allowed and self.tools.setdefault(tool.name, tool) != tool:
                    _log.warning('an MCP server\'s "%s" is left out: the name is taken', tool.name)
            self.changed_at = time.time()
            await on_change()

        await asyncio.gather(*(server.follow(partial(swap, server)) for server in self._servers))

    async def refresh(self, name: str) -> bool:
        """Ask the MCP servers that may have this tool for their lists. Say whether any changed."""
        before, tool = self.changed_at, self.tools.get(name)
        await asyncio.gather(*(s.refresh() for s in self._servers if not tool or tool in s.tools))
        return self.changed_at != before

    async def close(self) -> None:
        for server in self._servers:
            await server.close()


def extension_tools(files: Sequence[Path]) -> list[Tool]:
    """Load the tools of Python files that may lie anywhere."""
    for file in files:
        if not file.is_file() or file.suffix != ".py" or "." in file.stem:
            raise SettingsError(f"the extension {file} must be an existing file named NAME.py")
    return [tool for file in files for tool in _require_tools(file.name, file.absolute().parent)]


def _with_steps(tools: dict[str, Tool]) -> dict[str, Tool]:
    """Add the tools that workflows refer to, and that no source has offered."""
    for tool in (listed := list(tools.values())):
        for used in tool.uses():
            if used.name not in tools:
                tools[used.name] = step = copy(used)
                step.spec = replace(used.spec, step_only=True)
                listed.append(step)
            elif tools[used.name].spec.built_in and used is not tools[used.name]:
                raise SettingsError(
                    f'the workflow "{tool.name}" uses a tool with the name of the built-in '
                    f'"{used.name}"; rename it, or offer it in that one\'s place'
                )
    return tools


def _agent_tools(settings: Settings) -> Iterator[Tool]:
    """Yield a stub tool for each agent. The Executor expands its node, and never calls it."""

    async def work(goal: Annotated[str, Field(min_length=1)]) -> None: ...

    for name, agent in settings.agents.items():
        tool = Tool(work, description=agent.description)
        tool.name = tool.spec.name = name  # in any script: a model gets it respelled
        tool.spec.agent, tool.spec.returns = True, None
        yield tool


def _check_approvals(rules: dict[str, bool | str], tools: dict[str, Tool]) -> None:
    """Check the approval rules, since one under a misspelt name would silently not apply."""
    for pattern, rule in rules.items():
        try:
            if isinstance(rule, str):
                expressions.names(rule)
        except InputError as error:
            raise SettingsError(f"toolbox.approvals.{pattern}: {error}") from None
        if any(allows([pattern], name) for name in tools):
            continue
        fault = f'toolbox.approvals: there is no tool "{pattern}"'
        prefixed = [name for name in tools if name.endswith(f"_{pattern}")]
        if meant := prefixed or get_close_matches(pattern, tools, cutoff=0.8):
            raise SettingsError(f'{fault}; did you mean "{meant[0]}"?')
        _log.warning("%s here, so its rule holds only if another process serves one", fault)


def _installed() -> Iterator[Tool]:
    """Load the `pentabus.tools` entry points, each a tool or a module. Skip any that is broken."""
    for entry in entry_points(group="pentabus.tools"):
        try:
            found = entry.load()
            if isinstance(found, ModuleType):
                yield from _tools_of(found)
            else:
                yield as_tool(found)
        except Exception as error:
            _log.warning('the tools of "%s" are left out: %s', entry.value, describe(error))


def _require_tools(name: str, folder: Path) -> list[Tool]:
    if not (found := list(_import_tools(name, folder))):
        raise SettingsError(f'the module "{name}" has no function marked with @tool')
    return found


def _tools_of(module: ModuleType) -> list[Tool]:
    return [value for value in vars(module).values() if isinstance(value, Tool)]


def _import_tools(name: str, folder: Path) -> Iterator[Tool]:
    """Import a module and yield its tools. For a package that has none, search its modules."""
    module = import_module(name, folder)
    own = _tools_of(module)
    yield from own
    for inner in pkgutil.iter_modules([] if own else getattr(module, "__path__", [])):
        if not inner.name.startswith("_"):
            yield from _import_tools(f"{module.__name__}.{inner.name}", folder)


def _by_name(tools: list[Tool]) -> dict[str, Tool]:
    named: dict[str, Tool] = {}
    for tool in tools:
        if (first := named.setdefault(tool.name, tool)) is not tool:
            raise SettingsError(
                f'two tools are named "{tool.name}", in {first.__module__} and {tool.__module__}; '
                "give one another name, or its source a prefix"
            )
    return named
