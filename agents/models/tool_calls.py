"""Put native tool calls together from the pieces in which servers stream them."""

from dataclasses import dataclass

from pydantic import BaseModel

from pentabus.shared.values import Json, dump


class _Function(BaseModel):
    name: str | None = None
    arguments: Json = None  # text, but for some builds of llama.cpp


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
    extra: Json = None  # Gemini wants it back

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
        # Without ids of their own, calls are told apart by the name that opens each.
        if piece.id and call and call.id:
            another = piece.id != call.id
        else:
            another = bool(function.name and call and call.name and call.arguments.endswith("}"))
        if call is None or another:
            call = self._open[piece.index] = ToolCall()
            self.calls.append(call)
        given = function.arguments
        text = given if isinstance(given, str) else "" if given is None else dump(given)
        call.arguments += text
        call.name, call.id = call.name or function.name or "", call.id or piece.id
        call.extra = call.extra or piece.extra_content
        return (function.name or "") + text
