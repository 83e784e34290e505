"""Build a tool that is declared in YAML and whose handler is a Python function."""

import threading
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

from pentabus.agents.tools.sources.parameters import CONTEXT, schema_of, signature_of
from pentabus.agents.tools.toolbox.definition import Tool
from pentabus.agents.tools.toolbox.imports import import_object
from pentabus.agents.tools.toolbox.signature import Signature, read_signature
from pentabus.shared.errors import InputError, suggest
from pentabus.shared.settings import Settings
from pentabus.shared.values import Json


def handler_tool(
    path: str,
    lazy: bool,
    parameters: dict[str, Json] | None,
    options: dict[str, Json],
    settings: Settings,
) -> Tool:
    """If `parameters` is None, they are read from the function's signature."""
    name = options["name"]
    declared = None if parameters is None else signature_of(name, schema_of(parameters))

    @cache
    def load() -> tuple[Callable[..., Any], Signature]:
        function = import_object(path, settings)
        if isinstance(function, Tool):  # its options, an approval perhaps, would be lost
            raise InputError(f'"{path}" is a @tool already; list its module in toolbox.modules')
        if not callable(function):
            raise InputError(f'the handler "{path}" is not a function')
        own = read_signature(function, name)
        return function, _merge_signatures(declared, own, path) if declared else own

    if not lazy:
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
