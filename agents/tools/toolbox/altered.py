"""Refuse a model that its own serializer has changed on the way from one tool to another.

In a plan or a model's call it travels as JSON, which may be a valid but different value. So the
call that returns it notes, in a variable of the job, what that JSON would be read as.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from hashlib import sha256
from typing import Any

from pydantic import BaseModel

from pentabus.agents.tools.toolbox.codec import ValueCodec
from pentabus.agents.tools.toolbox.exact import Packer, canonical
from pentabus.shared.errors import InputError
from pentabus.shared.messages import Done, Write
from pentabus.shared.values import Json, dump, load

_NOTE = "altered:"


class Altered:
    """It watches only those classes of the codecs that have a serializer."""

    def __init__(self, codecs: Iterable[ValueCodec]) -> None:
        self._codecs = {kind: ValueCodec(kind) for codec in codecs for kind in codec.serialized}

    def notes(self, output: Any) -> list[Write]:
        marks = set()
        for kind, sent in self._found(output):
            with suppress(Exception):  # JSON that cannot be read is refused by whoever reads it
                read = self._codecs[kind].validate(load(dump(sent)))
                if (mark := _mark(read)) != _mark(sent):
                    marks.add(mark)
        text = dump(sorted(marks))
        return [Write("job", _NOTE + _digest(text), "set", text)] if marks else []

    def is_noted(self, done: Done) -> bool:
        """Such a result is not for the cache, which keeps no variables."""
        return any(write.name.startswith(_NOTE) for write in done.writes or ())

    def is_in(self, arguments: dict[str, Any]) -> bool:
        return bool(self._found(arguments))

    def check(self, arguments: dict[str, Any], variables: Mapping[str, Json]) -> None:
        noted = {mark for name in variables if name.startswith(_NOTE) for mark in variables[name]}
        for kind, value in self._found(arguments):
            if _mark(value) in noted:
                raise InputError(
                    f"this {kind.__name__} is not the one that a tool returned: its serializer has "
                    "changed it. Give the class a validator that undoes that, or pass it on in a "
                    "workflow, where it arrives as it was sent"
                )

    def _found(self, value: Any) -> list[tuple[type, Any]]:
        if not self._codecs:
            return []
        with suppress(RecursionError):
            (packer := _Fields()).pack(value)
        return [(type(one), one) for one in packer.objects if type(one) in self._codecs]


class _Fields(Packer):
    """Packs only the fields that a model means to write, and lists the objects on its way."""

    def __init__(self) -> None:
        super().__init__(lambda other: None)
        self.objects: list[Any] = []

    def _content(self, value: Any) -> Json:
        self.objects.append(value)
        return super()._content(value)

    def _model(self, model: BaseModel) -> Json:
        fields = type(model).model_fields
        return [self.pack(vars(model).get(k)) for k, field in fields.items() if not field.exclude]


def _mark(value: Any) -> str:
    return _digest(dump(canonical(_Fields().pack(value))))


def _digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:16]
