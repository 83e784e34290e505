"""Build the tools that the settings declare under `tools`: handlers, HTTP, OpenAPI and MCP."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any

from pentabus.agents.tools.sources.choice import Choice
from pentabus.agents.tools.sources.http import http_tool
from pentabus.agents.tools.sources.mcp.entry import McpEntry
from pentabus.agents.tools.sources.openapi import Service
from pentabus.agents.tools.sources.parameters import CONTEXT, schema_of, signature_of
from pentabus.agents.tools.toolbox.definition import Options, Tool
from pentabus.agents.tools.toolbox.imports import import_object
from pentabus.agents.tools.toolbox.secrets import Secrets
from pentabus.agents.tools.toolbox.signature import Signature, read_signature
from pentabus.shared.errors import InputError, SettingsError, suggest
from pentabus.shared.plumbing.validation import validate
from pentabus.shared.settings import Settings
from pentabus.shared.values import Json

if TYPE_CHECKING:
    from pentabus.agents.tools.sources.mcp.server import McpServer

_KINDS = ("handler", "http", "openapi", "mcp")


class _OpenApiEntry(Choice):
    openapi: str
    base_url: str | None = None


class _ToolEntry(Options):
    parameters: dict[str, Json] | None = None
    handler: str | None = None
    lazy: bool = False
    http: dict[str, Json] | None = None


def declared_tools(settings: Settings, servers: "list[McpServer]") -> list[Tool]:
    """Build every entry's tools. The MCP servers behind them are added to `servers`."""
    tools: list[Tool] = []
    for origin, entry in _entries(settings):
        with _blamed_on(origin, settings):
            built = _build(entry, settings, servers)
        for tool in built:
            tool.__module__ = origin
        tools += built
    return tools


def mcp_entries(settings: Settings) -> Iterator[McpEntry]:
    for origin, entry in _entries(settings):
        if "mcp" in entry:
            with _blamed_on(origin, settings):
                yield McpEntry.read(entry)


def _entries(settings: Settings) -> Iterator[tuple[str, dict[str, Json]]]:
    for index, written in enumerate(settings.tools):
        entry = {key: value for key, value in written.items() if value is not None}
        yield entry.pop("origin", f"tools[{index}]"), entry


@contextmanager
def _blamed_on(origin: str, settings: Settings) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise SettingsError(Secrets(settings).text(f"{origin}: {error}")) from None


def _build(entry: dict[str, Json], settings: Settings, servers: "list[McpServer]") -> list[Tool]:
    kinds = [kind for kind in _KINDS if kind in entry]
    if len(kinds) != 1:
        keys = ", ".join(entry) or "nothing"
        raise InputError(f"it needs exactly one of {', '.join(_KINDS)}, but has {keys}")
    if "openapi" in entry:
        api = validate(_OpenApiEntry, entry)
        api.check(builders := Service(api.openapi, api.base_url, settings).builders())
        return api.build(builders)
    if "mcp" in entry:
        mcp = McpEntry.read(entry)
        from pentabus.agents.tools.sources.mcp.server import McpServer

        servers.append(McpServer(mcp, settings))
        return servers[-1].tools
    if isinstance(entry.get("returns"), str):
        entry["returns"] = {"description": entry["returns"]}
    one = validate(_ToolEntry, entry)
    options = {key: value for key, value in entry.items() if key in Options.model_fields}
    if one.handler is not None:
        return [_handler_tool(one.handler, one, options, settings)]
    return [http_tool(one.http, one.parameters or {}, options)]


def _handler_tool(path: str, one: _ToolEntry, options: dict[str, Json], settings: Settings) -> Tool:
    """If it declares no parameters, they are read from the function's signature."""
    name = one.name
    declared = None if one.parameters is None else signature_of(name, schema_of(one.parameters))

    @cache
    def load() -> tuple[Callable[..., Any], Signature]:
        function = import_object(path, settings)
        if isinstance(function, Tool):  # its options, an approval perhaps, would be lost
            raise InputError(f'"{path}" is a @tool already; list its module in toolbox.modules')
        if not callable(function):
            raise InputError(f'the handler "{path}" is not a function')
        own = read_signature(function, name)
        return function, _merge_signatures(declared, own, path) if declared else own

    if not one.lazy:
        return Tool(*load(), **options)
    if declared is None:
        raise InputError("a lazy tool must declare its parameters; write {} if it has none")
    loading = threading.Lock()

    def call(**arguments: Any) -> Any:
        with loading:
            function, signature = load()
        context = arguments.pop(CONTEXT)
        hidden = {signature.context: context} if signature.context else {}
        return function(**signature.bind(arguments), **hidden)

    return Tool(call, replace(declared, context=CONTEXT), **options)


def _merge_signatures(declared: Signature, own: Signature, path: str) -> Signature:
    """Check calls against what is declared, then convert them to the function's own types."""
    offered, taken = declared.parameters.get("properties", {}), own.parameters["properties"]
    for key in offered:
        if key not in taken and not own.parameters.get("additionalProperties"):
            raise InputError(f'"{path}" has no argument "{key}"{suggest(key, taken)}')
    for key in own.parameters.get("required", ()):
        if key not in offered:
            raise InputError(f'"{path}" needs the argument "{key}"; add it to parameters')
    return replace(
        own,
        parameters=declared.parameters,
        bind=lambda given: own.bind(declared.defaults | declared.bind(given)),
        defaults=own.defaults | declared.defaults,
        codecs=None,  # what is declared can only be checked on JSON
    )
