"""Write the typed messages and records as JSON, and read them back."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from operator import methodcaller
from typing import Any, Generic, TypeVar

import msgspec
from pydantic import TypeAdapter

T = TypeVar("T")


class Codec(Generic[T]):
    """JSON for one type. It is built at first use, so unused types cost no start-up time."""

    def __init__(self, shape: Any, *, tagged: bool = False) -> None:
        self._shape = shape
        self._tagged = tagged  # a union's `kind` is a default, and must be written all the same

    @cached_property
    def _adapter(self) -> TypeAdapter[T]:
        adapter: TypeAdapter[T] = TypeAdapter(self._shape)
        adapter.rebuild()
        return adapter

    @cached_property
    def _write(self) -> Callable[..., bytes]:
        return self._adapter.serializer.to_json

    @cached_property
    def decode(self) -> Callable[[bytes | str], T]:
        return self._adapter.validator.validate_json

    def encode(self, value: T) -> bytes:
        if self._tagged:
            return self._write(value, exclude_none=True)
        return self._write(value, exclude_defaults=True)


class Record(msgspec.Struct, omit_defaults=True):
    """The base of the records that every node has, which msgspec handles faster than pydantic."""


class RecordCodec(Generic[T]):
    """JSON for a Record. A pydantic model within it must have `to_stored` and `from_stored`."""

    def __init__(self, shape: type[T]) -> None:
        def read(model: Any, data: Any) -> Any:
            return model.from_stored(data)

        encoder = msgspec.json.Encoder(enc_hook=methodcaller("to_stored"))
        decoder = msgspec.json.Decoder(shape, dec_hook=read)
        self.encode: Callable[[T], bytes] = encoder.encode
        self.decode: Callable[[bytes | str], T] = decoder.decode


@contextmanager
def in_bulk() -> Iterator[None]:
    """Pause the garbage collector, which would scan a large graph many times while it is built."""
    if not gc.isenabled():  # whoever paused it, on this thread or another, resumes it
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
