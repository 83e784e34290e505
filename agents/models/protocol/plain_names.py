"""Respell the arguments whose names Claude refuses. `mend_arguments` reads them back."""

import re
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


def with_plain_names(body: dict[str, Json]) -> dict[str, Json]:
    """Take and return a request in the chat protocol's form."""
    tools = [_tool(tool) for tool in body.get("tools", ())]
    if tools == body.get("tools", []):
        return body
    messages = [
        message | {"tool_calls": [*map(_call, calls)]}
        if (calls := message.get("tool_calls"))
        else message
        for message in body["messages"]
    ]
    return body | {"tools": tools, "messages": messages}


def _tool(tool: dict[str, Json]) -> dict[str, Json]:
    schema = tool.get("function", {}).get("parameters") or {}
    if all(plain_name(name) == name for name in schema.get("properties", ())):
        return tool
    properties = {
        plain_name(name): inner | {"title": name} if isinstance(inner, dict) else inner
        for name, inner in schema["properties"].items()
    }
    changed = {"properties": properties, "required": [*map(plain_name, schema.get("required", ()))]}
    return tool | {"function": tool["function"] | {"parameters": schema | changed}}


def _call(call: dict[str, Json]) -> dict[str, Json]:
    with suppress(ValueError):
        if isinstance(given := load(call["function"]["arguments"]), dict):
            arguments = dump({plain_name(name): value for name, value in given.items()})
            return call | {"function": call["function"] | {"arguments": arguments}}
    return call
