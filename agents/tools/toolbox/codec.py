"""Carry a value by its declared type: a tool's arguments and result, and an Agent's output.

Models, plans and people see plain JSON, which is read as the declared type. Between a workflow and
its steps both ends are Python, so the writer tries that reading first. If the value would not
arrive as it was sent, its exact form goes along under the key `$exact`.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, is_dataclass
from functools import cached_property
from typing import Any

from pydantic import BaseModel, PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import SchemaValidator

from pentabus.agents.tools.toolbox import core_schemas
from pentabus.agents.tools.toolbox.core_schemas import copied, read_as_written, schemas
from pentabus.agents.tools.toolbox.exact import SECRETS, Packer, Readable, Unpacker, canonical
from pentabus.agents.tools.toolbox.ordinary import ForeignError, ordinary
from pentabus.agents.tools.toolbox.results import encode
from pentabus.shared.errors import InputError
from pentabus.shared.limits import Limits
from pentabus.shared.values import EXACT, VALUE, Json, JsonText, dump, load, shown

_MASK = "**********"  # what pydantic writes for a secret


@dataclass(slots=True)
class _Written:
    plain: Json
    packed: Json
    classes: dict[str, type]  # that `packed` names
    lost: set[str]  # what `plain` does not show


class ValueCodec:
    """Its validator is built at first use."""

    def __init__(self, shape: Any) -> None:
        self._shape = shape

    @cached_property
    def adapter(self) -> TypeAdapter[Any]:
        return TypeAdapter(self._shape)

    def validate(self, value: Json) -> Any:
        """Read plain JSON as the type, or raise a ValidationError or an InputError."""
        read = self._validator.validate_json(text := dump(value))
        if _MASK in text and _holds_mask(read):
            raise InputError(
                f"a secret has arrived as its mask, {_MASK}, since none passes between tools; "
                "use the job's secrets"
            )
        return read

    def as_declared(self, value: Any) -> Any:
        """Check a Python value against the type, or raise a ValidationError."""
        return self._checker.validate_python(value)

    def write(self, value: Any, limits: Limits, what: str = "the output") -> JsonText:
        """Write a step's result for `read`, or raise an InputError."""
        with _refusing(what, limits):
            written = _write(value, limits, what)
            output = written.plain
            fits, packed = self._needs(written)
            # Under a wrong annotation a value is converted if it can be, as a Path to str.
            stranded = not fits and written.classes and (written.lost or not self._arrival(output))
            if stranded:
                packed = self._findable(written.packed, written.classes)
            if packed or shown(output) is not output:  # data with that key is wrapped too
                output = {VALUE: output, EXACT: packed}
            return encode(output, limits, what)

    def read(self, output: Json, exact: bool = True) -> Any:
        """Read a step's result. One that does not fit a wrong annotation stays JSON.

        It is `exact` if `write` made it. Any other is only data, whatever its keys.
        """
        plain = shown(output) if exact else output
        if plain is not output and output[EXACT]:
            return self.unpack(output[EXACT])
        if self._shape is not Any:
            with suppress(ValidationError):
                return self._validator.validate_json(dump(plain))
        return plain

    def unpack(self, packed: Json) -> Any:
        return Unpacker(self._classes()).unpack(packed[0])

    def _arrival(self, plain: Json) -> JsonText | None:
        """Return the exact form of what `plain` is read as, if it can be read."""
        try:
            return dump(Packer(ordinary).pack(self.validate(plain)))
        except Exception:  # a validator may raise anything
            return None

    def _needs(self, written: _Written) -> tuple[bool, Json]:
        """Say whether a value fits the type, and return its exact form if JSON is not enough."""
        if not written.classes and self._shape in (Any, type(written.plain)):
            return True, None
        if (arrival := self._arrival(written.plain)) == dump(written.packed):
            return True, None
        try:
            packer = Packer(ordinary)
            wanted = packer.pack(self.as_declared(Unpacker(written.classes).unpack(written.packed)))
        except Exception:
            return False, None
        return True, None if arrival == dump(wanted) else self._findable(wanted, packer.classes)

    def _findable(self, packed: Json, classes: dict[str, type]) -> Json:
        """Refuse now what could not be read after a restart. The list sets None apart."""
        unpacker = Unpacker(self._classes())
        for name, kind in classes.items():
            if not issubclass(kind, unpacker.find(name)):
                raise ForeignError(f"another class is named {name} too")
        return [packed]

    def _classes(self) -> dict[str, type]:
        """The classes that the type names, and their subclasses so far."""
        found = list(self._named)
        for kind in found:
            if (issubclass(kind, BaseModel) and kind is not BaseModel) or is_dataclass(kind):
                found += kind.__subclasses__()
        found += self._named  # of two with one name, the later counts
        return {k.__qualname__: k for k in found} | {
            f"{k.__module__}:{k.__qualname__}": k for k in found
        }

    @cached_property
    def serialized(self) -> set[type]:
        """The models and dataclasses of the type that have a serializer of the user's."""
        if self._shape in (Any, str, int, float, bool):
            return set()
        with suppress(PydanticUserError):
            return core_schemas.with_serializers(self.adapter.core_schema)
        return set()

    @cached_property
    def _named(self) -> list[type]:
        parts = (part for schema in schemas(self.adapter.core_schema) for part in schema.values())
        own = [part for part in parts if isinstance(part, type)]
        return [kind for kind in own if kind.__module__ != "builtins"]

    @cached_property
    def _validator(self) -> Any:
        """pydantic writes a field under one alias and may read it under another. Read both."""
        schema = copied(self.adapter.core_schema)
        if not any([read_as_written(part) for part in schemas(schema)]):  # noqa: C419
            return self.adapter.validator
        core_schemas.rename_for_inits(schema, copied(self.adapter.core_schema))
        return SchemaValidator(schema, _use_prebuilt=False)

    @cached_property
    def _checker(self) -> Any:
        """pydantic runs a model's own validators again on an instance. Take that as it is."""
        schema = copied(self.adapter.core_schema)
        for part in list(schemas(schema)):
            read_as_written(part)
            inner = part
            while inner.get("type") in ("function-after", "function-wrap"):
                inner = inner["schema"]
            if "ref" in part and inner is not part and inner["type"] in ("model", "dataclass"):
                ref = part.pop("ref")
                choices = [{"type": "is-instance", "cls": inner["cls"]}, part.copy()]
                part.clear()
                part.update(type="union", choices=choices, mode="left_to_right", ref=ref)
        return SchemaValidator(schema, _use_prebuilt=False)


UNTYPED = ValueCodec(Any)


def send(
    arguments: dict[str, Any], codecs: Mapping[str, ValueCodec] | None, limits: Limits, what: str
) -> dict[str, Json]:
    """Write a step's arguments. With no `codecs`, its tool takes only JSON."""
    if EXACT in arguments or VALUE in arguments:
        raise InputError(f'"{EXACT}" and "{VALUE}" cannot be names of arguments')
    given, typed, needed = {}, {}, False
    with _refusing(what, limits):
        for name, value in arguments.items():
            written = _write(value, limits, what)
            given[name] = written.plain
            if codecs is None:
                for lost in sorted(written.lost):
                    raise ForeignError(f'"{name}" holds {lost}, and the tool takes only JSON')
                continue
            codec = codecs.get(name, UNTYPED)
            fits, packed = codec._needs(written)
            if packed or written.lost or (fits and written.classes):
                typed[name] = codec, written  # the Executor refuses one that does not fit
            needed |= bool(packed or written.lost)
        if needed:  # the tool's validators get these as they were sent, and run once
            given[EXACT] = {k: c._findable(w.packed, w.classes) for k, (c, w) in typed.items()}
    return dict(load(encode(given, limits, what)))


def same_arguments(recorded: dict[str, Json], new: dict[str, Json]) -> bool:
    """Say whether two inputs are those of one step. A recorded one may lack its exact form."""
    texts = (json.dumps(shown(one), sort_keys=True) for one in (recorded, new))
    if next(texts) != next(texts):
        return False
    both = EXACT in recorded and EXACT in new
    return not both or dump(canonical(recorded[EXACT])) == dump(canonical(new[EXACT]))


def _write(value: Any, limits: Limits, what: str) -> _Written:
    packer = Packer(ordinary)
    packed = packer.pack(value)
    if not packer.classes:
        return _Written(packed, packed, {}, set())
    if any(issubclass(kind, SECRETS) for kind in packer.classes.values()):
        raise ForeignError(
            "it holds a secret, and what passes between steps is stored. Give it in the job's "
            "secrets, or have the tool that needs it fetch it"
        )
    copy = (readable := Readable(packer.classes)).unpack(packed)
    return _Written(load(encode(copy, limits, what)), packed, packer.classes, readable.lost)


@contextmanager
def _refusing(what: str, limits: Limits) -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise InputError(limits.exceeded(f"{what} nests too deeply", "nesting")) from None
    except ForeignError as error:
        raise InputError(f"{what} is not JSON, and cannot be carried: {error}") from None


def _holds_mask(value: Any) -> bool:
    masks = [dump(Packer(ordinary).pack(mask)) for mask in (_MASK, _MASK.encode())]
    packer = Packer(lambda other: None)
    text = dump(packer.pack(value))
    secrets = (name for name, kind in packer.classes.items() if issubclass(kind, SECRETS))
    return any(f'"${name}":{mask}' in text for name in secrets for mask in masks)
