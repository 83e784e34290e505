"""Build the tools that the settings declare under `tools`: handlers, HTTP, OpenAPI and MCP."""

import logging

from pydantic import Field

from pentabus.agents.sources.handlers import handler_tool
from pentabus.agents.sources.http import http_tool
from pentabus.agents.sources.mcp import McpServer
from pentabus.agents.sources.names import tool_names
from pentabus.agents.sources.openapi import Service
from pentabus.agents.sources.parameters import Builder
from pentabus.agents.toolbox.definition import Options, Tool
from pentabus.agents.toolbox.secrets import Secrets
from pentabus.shared.catalog import allows
from pentabus.shared.errors import InputError, SettingsError, suggest
from pentabus.shared.plan import Several
from pentabus.shared.plumbing.validation import Strict, validate
from pentabus.shared.settings import Settings
from pentabus.shared.values import Json

_KINDS = ("handler", "http", "openapi", "mcp")
_log = logging.getLogger("pentabus")


class _Choice(Strict):
    only: Several[str] | None = None
    prefix: str = ""
    options: dict[str, dict[str, Json]] = Field(default_factory=dict)  # by a name or a pattern


class _OpenApiEntry(_Choice):
    openapi: str
    base_url: str | None = None


class _McpEntry(_Choice):
    mcp: Several[str] = Field(min_length=1)
    env: dict[str, str] = Field(default_factory=dict)
    trust_hints: bool = False


class _ToolEntry(Options):
    parameters: dict[str, Json] | None = None
    handler: str | None = None
    lazy: bool = False
    http: dict[str, Json] | None = None


def declared_tools(settings: Settings, servers: list[McpServer]) -> list[Tool]:
    """Build every entry's tools. The MCP servers behind them are added to `servers`."""
    tools: list[Tool] = []
    for index, written in enumerate(settings.tools):
        entry = {key: value for key, value in written.items() if value is not None}
        origin = entry.pop("origin", f"tools[{index}]")
        try:
            built = _build(entry, settings, servers)
        except InputError as error:
            raise SettingsError(Secrets(settings).text(f"{origin}: {error}")) from None
        for tool in built:
            tool.__module__ = origin
        tools += built
    return tools


def _build(entry: dict[str, Json], settings: Settings, servers: list[McpServer]) -> list[Tool]:
    kinds = [kind for kind in _KINDS if kind in entry]
    if len(kinds) != 1:
        keys = ", ".join(entry) or "nothing"
        raise InputError(f"it needs exactly one of {', '.join(_KINDS)}, but has {keys}")
    if "openapi" in entry:
        api = validate(_OpenApiEntry, entry)
        return _build_selected(Service(api.openapi, api.base_url, settings).builders(), api)
    if "mcp" in entry:
        mcp = validate(_McpEntry, entry)
        servers.append(McpServer(mcp.mcp, mcp.env, settings))
        return _build_selected(servers[-1].builders(mcp.trust_hints), mcp)
    if isinstance(entry.get("returns"), str):
        entry["returns"] = {"description": entry["returns"]}
    one = validate(_ToolEntry, entry)
    options = {key: value for key, value in entry.items() if key in Options.model_fields}
    if one.handler is not None:
        return [handler_tool(one.handler, one.lazy, one.parameters, options, settings)]
    return [http_tool(one.http, one.parameters or {}, options)]


def _build_selected(builders: dict[str, Builder], choice: _Choice) -> list[Tool]:
    # Refuse a pattern that matches nothing: an approval under a misspelt name would not apply.
    for pattern in (*(choice.only or ()), *choice.options):
        if not any(allows([pattern], name) for name in builders):
            raise InputError(f'it offers no tool "{pattern}"{suggest(pattern, builders)}')
    tools, names = [], tool_names(builders, choice.prefix)
    for name, build in builders.items():
        if not allows(choice.only, name):
            continue
        options = {"name": names[name]}
        for pattern, more in choice.options.items():
            if allows([pattern], name):
                options |= more
        try:
            tools.append(build(options))
        except SettingsError:  # the operator's options are at fault
            raise
        except InputError as error:
            if name in (choice.only or ()):
                raise InputError(f'tool "{name}": {error}') from None
            _log.warning('the tool "%s" is left out: %s', name, error)
    return tools
