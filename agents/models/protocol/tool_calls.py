"""Assemble native tool calls from streamed fragments, and fix the types of their arguments."""

from contextlib import suppress
from dataclasses import dataclass

from pydantic import BaseModel

from pentabus.agents.models.protocol.plain_names import true_name
from pentabus.agents.models.text import as_text, whole_characters
from pentabus.shared.values import Json, dump, load


class _Function(BaseModel):
    name: str | None = None
    arguments: Json = None  # a string, except from some builds of llama.cpp


class Piece(BaseModel):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None
    extra_content: Json = None


@dataclass(slots=True)
class ToolCall:
    name: str = ""
    arguments: str = ""
    id: str | None = None
    extra: Json = None  # what the server wants back: Gemini's signature, or see reasoning.py

    def mend(self, schema: Json) -> None:
        """Arguments that are not JSON stay as they are, so that the model is told of the error."""
        with suppress(ValueError):
            given = load(self.arguments)
            if (mended := mend_arguments(given, schema)) != given:
                self.arguments = dump(mended)

    def as_sent(self) -> dict[str, Json]:
        function = {"name": self.name, "arguments": self.arguments}
        extra = {} if self.extra is None else {"extra_content": self.extra}
        return {"id": self.id, "type": "function", "function": function, **extra}


class ToolCalls:
    def __init__(self) -> None:
        self.calls: list[ToolCall] = []
        self._open: dict[int | None, ToolCall] = {}

    def feed(self, piece: Piece) -> str:
        """Return the text that the piece adds."""
        function, call = piece.function or _Function(), self._open.get(piece.index)
        text = "" if function.arguments is None else as_text(function.arguments)
        # Some servers open a call with `{}` in place of the arguments that are still to come.
        fills = bool(call and call.arguments == "{}" and text.strip() not in ("", "{}"))
        # Without ids of their own, calls are told apart by the name that opens each.
        if piece.id and call and call.id:
            # Some servers give each fragment a new id, and a few repeat the name too.
            opens = function.name and (function.name != call.name or _is_whole(call, function))
            another = piece.id != call.id and bool(opens and call.name)
        else:
            another = bool(function.name and call and call.name and call.arguments.endswith("}"))
            if call and fills and piece.index is not None and function.name == call.name:
                another = False
        if call is None or another:
            call = self._open[piece.index] = ToolCall()
            self.calls.append(call)
        elif fills:
            call.arguments = ""
        elif text == "{}" and call.arguments and _is_whole(call, function):  # or close it so
            text = ""
        call.arguments += text
        call.name, call.id = call.name or function.name or "", call.id or piece.id
        call.extra = call.extra or piece.extra_content
        return (function.name or "") + text


def _is_whole(call: ToolCall, following: _Function) -> bool:
    try:
        load(whole_characters(call.arguments))
    except ValueError:
        return not call.arguments and not following.arguments
    return True


def mend_arguments(arguments: Json, schema: Json) -> Json:
    """Fix a model's type errors, where the tool's JSON Schema leaves no doubt what it meant.

    `null` stands for no arguments, or for an optional one left out. JSON text stands for the list
    or object in it, and a number for its text. All else is left for the check of the call.
    """
    known = schema.get("properties", {})
    if isinstance(arguments, dict) and arguments.keys() - known.keys():
        arguments = {true_name(name, known): value for name, value in arguments.items()}
    return _mended({} if arguments is None else arguments, {"type": "object"} | schema, schema)


def _mended(value: Json, schema: Json, root: Json) -> Json:
    forms = _forms(schema, root)
    if isinstance(value, str) and not _takes(forms, "string"):
        with suppress(ValueError):
            if isinstance(inner := load(value), list | dict):
                value = inner if _takes(forms, _kind(inner)) else value
    if type(value) in (int, float) and not _takes(forms, "number") and not _takes(forms, "integer"):
        return dump(value) if _takes(forms, "string") else value
    if not isinstance(value, list | dict):
        return value
    fitting = [form for form in forms if _takes([form], _kind(value))]
    if len(fitting) != 1:
        return value
    if isinstance(value, list):
        return [_mended(item, fitting[0].get("items"), root) for item in value]
    known, required = fitting[0].get("properties", {}), fitting[0].get("required", ())
    return {
        name: _mended(child, known.get(name), root)
        for name, child in value.items()
        if child is not None or name in required or _takes(_forms(known.get(name), root), "null")
    }


def _forms(schema: Json, root: Json, depth: int = 8) -> list[dict[str, Json]]:
    """List a schema's alternatives. A schema that cannot be resolved accepts anything."""
    if not isinstance(schema, dict) or not depth:
        return [{}]
    if "$ref" in schema:
        section, _, name = str(schema["$ref"]).removeprefix("#/").partition("/")
        return _forms(root.get(section, {}).get(name), root, depth - 1)
    if "type" not in schema and (options := schema.get("anyOf") or schema.get("oneOf")):
        return [form for option in options for form in _forms(option, root, depth - 1)]
    return [schema]


def _takes(forms: list[dict[str, Json]], kind: str) -> bool:
    return any(kind in form.get("type", kind) for form in forms)


def _kind(value: list[Json] | dict[str, Json]) -> str:
    return "array" if isinstance(value, list) else "object"
