"""Respell in ASCII the names that servers refuse: a tool's, and for Claude an argument's."""

import re
from collections.abc import Iterable
from contextlib import suppress
from hashlib import sha256

from pentabus.shared.values import Json, dump, load

_PLAIN = re.compile(r"[A-Za-z0-9_.-]{1,64}")


def plain_name(name: str) -> str:
    if _PLAIN.fullmatch(name):
        return name
    from anyascii import anyascii

    letters = re.sub(r"[^A-Za-z0-9]+", "_", anyascii(name)).strip("_")
    return f"{letters[:57]}_{sha256(name.encode()).hexdigest()[:6]}"  # many names sound alike


def true_name(written: str, names: Iterable[str]) -> str:
    return next((name for name in names if plain_name(name) == written), written)


def with_plain_names(body: dict[str, Json], arguments: bool) -> dict[str, Json]:
    """Take and return a request in the chat protocol's form."""
    tools = [_tool(tool, arguments) for tool in body.get("tools", ())]
    if tools == body.get("tools", []):
        return body
    messages = [
        message | {"tool_calls": [_call(call, arguments) for call in calls]}
        if (calls := message.get("tool_calls"))
        else message
        for message in body["messages"]
    ]
    return body | {"tools": tools, "messages": messages}


def _tool(tool: dict[str, Json], arguments: bool) -> dict[str, Json]:
    if not (function := tool.get("function")):
        return tool
    if (plain := plain_name(function["name"])) != function["name"]:
        description = f"{function['name']}: {function.get('description', '')}"
        function = function | {"name": plain, "description": description}
    schema = function.get("parameters") or {}
    if arguments and not all(map(_PLAIN.fullmatch, schema.get("properties", ()))):
        properties = {
            plain_name(name): inner | {"title": name} if isinstance(inner, dict) else inner
            for name, inner in schema["properties"].items()
        }
        required = [*map(plain_name, schema.get("required", ()))]
        function = function | {
            "parameters": schema | {"properties": properties, "required": required}
        }
    return tool | {"function": function}


def _call(call: dict[str, Json], arguments: bool) -> dict[str, Json]:
    function = call["function"] | {"name": plain_name(call["function"]["name"])}
    with suppress(ValueError):
        if arguments and isinstance(given := load(function["arguments"]), dict):
            function["arguments"] = dump({plain_name(name): value for name, value in given.items()})
    return call | {"function": function}
