"""Write a Python value as JSON that names its types, for what plain JSON would lose.

Plain JSON stays as it is. Anything else is an object of one key: `{"$decimal:Decimal": "1.50"}`.
Reading it runs no validator and may import a module, so read only what our own workers wrote.
"""

import math
import re
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence, Set, ValuesView
from contextlib import suppress
from dataclasses import fields, is_dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from functools import cached_property
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from pathlib import PurePath
from pickle import PickleError
from pkgutil import resolve_name
from types import ModuleType
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from pydantic import BaseModel, Secret, SecretBytes, SecretStr

from pentabus.agents.tools.toolbox.ordinary import ForeignError, ordinary, refuse
from pentabus.shared.values import Json, dump

SECRETS = (Secret, SecretStr, SecretBytes)
BINARY = "bytes that are not UTF-8"

_ADDRESSES = (IPv4Address, IPv4Network, IPv6Address, IPv6Network)
_AS_TEXT = (Decimal, Fraction, complex, UUID, PurePath, *_ADDRESSES)
_MAPPINGS = (dict, OrderedDict, Counter)
_DATA = (Sequence, Set, Mapping, ValuesView, int, float, date, timedelta)
_HALF = re.compile(r"[\ud800-\udfff]")


class Packer:
    """`convert` turns a value of any other type into ordinary ones, or raises a ForeignError."""

    def __init__(self, convert: Callable[[Any], Any], classes: dict[str, type] | None = None):
        self.classes = {} if classes is None else classes  # those that it has named
        self._convert = convert

    def pack(self, value: Any) -> Json:
        kind = type(value)
        if kind is int or kind is bool or value is None:
            return value
        if (kind is str and _is_whole(value)) or (kind is float and math.isfinite(value)):
            return value
        if kind is list:
            return [self.pack(item) for item in value]
        if kind is dict and _has_plain_keys(value):
            return {key: self.pack(item) for key, item in value.items()}
        if (content := self._content(value)) is NotImplemented:
            return self.pack(self._convert(value))
        self.classes[name := f"{kind.__module__}:{kind.__qualname__}"] = kind
        return {f"${name}": content}

    def _content(self, value: Any) -> Json:
        kind = type(value)
        if kind in _MAPPINGS:
            return [[self.pack(key), self.pack(item)] for key, item in value.items()]
        if kind in (set, frozenset):
            return sorted(map(self.pack, value), key=_order)
        if kind in (tuple, deque) or _is_named_tuple(kind):
            return [self.pack(item) for item in value]
        if kind is str:
            return value.encode(errors="surrogatepass").decode("latin-1")
        if kind in (bytes, bytearray):
            return value.decode("latin-1")  # in which a job's secret can still be masked
        if kind in (datetime, time):
            return [value.isoformat(), getattr(value.tzinfo, "key", None), value.fold]
        if kind is timedelta:
            return [value.days, value.seconds, value.microseconds]
        if kind is re.Pattern:
            return [self.pack(value.pattern), value.flags]
        if kind in (float, date) or _is_text(kind):
            return self.pack(str(value))
        if isinstance(value, Enum):
            return self.pack(value.value)
        if isinstance(value, SECRETS):
            return self.pack(value.get_secret_value())
        if isinstance(value, BaseModel):
            return self._model(value)
        if is_dataclass(kind):
            own = {field.name: getattr(value, field.name) for field in fields(value)}
            others = {k: v for k, v in getattr(value, "__dict__", {}).items() if k not in own}
            extra = self._data_in(_uncached(value, others))
            return {name: self.pack(item) for name, item in own.items()} | extra
        return NotImplemented

    def _model(self, model: BaseModel) -> Json:
        own = {k: v for k, v in vars(model).items() if k in type(model).model_fields}
        own |= model.model_extra or {}
        private = self._data_in(model.__pydantic_private__ or {})
        content = {"given": sorted(model.model_fields_set), "private": private}
        if len(packed := self._data_in(own)) < len(own):
            with suppress(ValueError, TypeError):  # its fields may know how to write the others
                text = model.model_dump_json(round_trip=True, by_alias=False)
                _from_own_json(type(model), text)
                return content | {"fields": packed, "json": text}
            packed = {name: self.pack(item) for name, item in own.items()}
        return content | {"fields": packed}

    def _data_in(self, attributes: Mapping[str, Any]) -> dict[str, Json]:
        """Leave out what is no ordinary data, such as a lock or a client."""
        strict, packed = Packer(refuse, self.classes), {}
        for name, value in attributes.items():
            with suppress(ForeignError):
                packed[name] = strict.pack(value)
        return packed


class Unpacker:
    """Classes are looked up among `classes`, by their full name or their own, and then imported."""

    def __init__(self, classes: Mapping[str, type]) -> None:
        self._classes = classes

    def unpack(self, packed: Json) -> Any:
        if type(packed) is list:
            return [self.unpack(item) for item in packed]
        if type(packed) is not dict:
            return packed
        if not _is_tagged(packed):
            return self._each(packed)
        [(tag, content)] = packed.items()
        return self.build(self.find(tag[1:]), content)

    def find(self, name: str) -> type:
        found: object = self._classes.get(name) or self._classes.get(name.partition(":")[2])
        with suppress(ImportError, AttributeError, ValueError):
            found = found or resolve_name(name.partition("[")[0])
        if not isinstance(found, type):
            raise ForeignError(
                f"the class {name} cannot be found. Name it in the annotation, "
                "or define it at the top level of a module"
            )
        return found

    def build(self, kind: Any, content: Json) -> Any:
        if kind in _MAPPINGS:
            return kind(dict(self.unpack(content)))
        if kind is str:
            return content.encode("latin-1").decode(errors="surrogatepass")
        if kind in (bytes, bytearray):
            return kind(content, "latin-1")
        if kind in (datetime, time):
            moment = kind.fromisoformat(content[0]).replace(fold=content[2])
            return moment.replace(tzinfo=ZoneInfo(content[1])) if content[1] else moment
        if kind is date:
            return date.fromisoformat(content)
        if kind is re.Pattern:
            return re.compile(*self.unpack(content))
        if kind is timedelta or _is_named_tuple(kind):
            return kind(*self.unpack(content))
        simple = kind in (set, frozenset, tuple, deque, float)
        if simple or _is_text(kind) or issubclass(kind, (Enum, *SECRETS)):
            return kind(self.unpack(content))
        if issubclass(kind, BaseModel):
            return self._model(kind, content)
        if not is_dataclass(kind):
            raise ForeignError(f"the class {kind.__name__} is no longer a model or a dataclass")
        made: Any = object.__new__(kind)  # type: ignore[arg-type]
        for name, value in self._each(content).items():
            object.__setattr__(made, name, value)
        return made

    def _model(self, kind: type[BaseModel], content: Json) -> BaseModel:
        own = dict(_from_own_json(kind, content["json"])) if "json" in content else {}
        own |= self._each(content["fields"])
        made = kind.model_construct(_fields_set=set(content["given"]), **own)
        # An alias or its model_post_init may have changed some.
        vars(made).update((name, own[name]) for name in kind.model_fields if name in own)
        if made.__pydantic_private__ is not None:
            made.__pydantic_private__.update(self._each(content["private"]))
        return made

    def _each(self, packed: dict[str, Json]) -> dict[str, Any]:
        return {key: self.unpack(item) for key, item in packed.items()}


class Readable(Unpacker):
    """Builds a copy that has a JSON form, and the same one in every process."""

    def __init__(self, classes: Mapping[str, type]) -> None:
        super().__init__(classes)
        self.lost: set[str] = set()  # what that form does not show

    def build(self, kind: Any, content: Json) -> Any:
        if kind in (set, frozenset):
            made = (_SortedSet if kind is set else _SortedFrozenSet)(items := self.unpack(content))
            made.items = items
            return made
        value = super().build(kind, content)
        if kind is str:
            self.lost.add("half of a character")
            return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        is_bytes = kind in (bytes, bytearray)
        if is_bytes and (text := value.decode(errors="replace").encode()) != value:
            self.lost.add(BINARY)
            return text
        if kind is float or issubclass(kind, SECRETS):
            self.lost.add(str(value) if kind is float else "a secret")
        return value


class _Sorted:
    items: list[Any]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.items)


class _SortedSet(_Sorted, set[Any]): ...


class _SortedFrozenSet(_Sorted, frozenset[Any]): ...


def identity(value: Any, opens: Callable[[type], bool] = lambda kind: False) -> Json:
    """Return JSON that tells a value from others, and is the same in every run.

    An object that is no ordinary data is known by its class, and by its state if that `opens`.
    Raises a ForeignError if it then has none to read, as a lock.
    """

    def other(value: Any) -> Any:
        kind = type(value)
        # Reading any other iterable, such as a cursor, may use it up.
        if isinstance(value, _DATA) or kind.__module__.startswith(("numpy", "pandas")):
            with suppress(ForeignError):
                return ordinary(value)
        if not opens(kind):
            return f"<{kind.__qualname__}>"
        if isinstance(value, ModuleType) or (callable(value) and hasattr(value, "__name__")):
            return f"<{value.__name__}>"
        try:
            return [f"<{kind.__qualname__}>", _state(value)]
        except (TypeError, PickleError, RuntimeError):
            refuse(value)

    try:
        return canonical(Packer(other).pack(value))
    except RecursionError:
        if opens(type(value)):
            raise ForeignError("it refers to itself") from None
        return type(value).__name__


def state_of(value: Any) -> Json:
    return identity(value, lambda kind: True)


def _state(value: Any) -> Any:
    """Return what `copy` would rebuild an object from."""
    if isinstance(reduced := value.__reduce_ex__(4), str):
        return reduced
    _, given, state, items, pairs = (*reduced, None, None, None)[:5]
    if type(state) is dict:
        state = _uncached(value, state)
    return [given, state, list(items or ()), list(pairs or ())]


def _uncached(owner: Any, attributes: dict[str, Any]) -> dict[str, Any]:
    kinds = {name: type(getattr(type(owner), name, None)) for name in attributes}
    return {name: part for name, part in attributes.items() if kinds[name] is not cached_property}


def canonical(packed: Json) -> Json:
    """Drop what may differ between two runs: the order of keys, and where a class is defined."""
    if type(packed) is list:
        return list(map(canonical, packed))
    if type(packed) is not dict:
        return packed
    if not _is_tagged(packed):
        return {key: canonical(packed[key]) for key in sorted(packed)}
    [(tag, content)] = packed.items()
    name, content = tag.partition(":")[2], canonical(content)
    return {f"${name}": sorted(content, key=dump) if name in ("dict", "Counter") else content}


def _from_own_json(kind: type[BaseModel], text: str) -> BaseModel:
    return kind.model_validate_json(text, by_alias=False, by_name=True)


def _order(packed: Json) -> tuple[int, Any]:
    return (0, packed) if isinstance(packed, int | float) else (1, dump(canonical(packed)))


def _is_whole(text: str) -> bool:
    return text.isascii() or not _HALF.search(text)


def _is_tagged(value: dict[str, Any]) -> bool:
    return len(value) == 1 and next(iter(value)).startswith("$")


def _has_plain_keys(value: dict[Any, Any]) -> bool:
    return all(type(key) is str and _is_whole(key) for key in value) and not _is_tagged(value)


def _is_named_tuple(kind: type) -> bool:
    return issubclass(kind, tuple) and hasattr(kind, "_make")


def _is_text(kind: type) -> bool:
    """Say whether `kind(str(value))` is the value. The method is that of pydantic's URLs."""
    return issubclass(kind, _AS_TEXT) or hasattr(kind, "unicode_string")
