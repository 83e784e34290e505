"""Write the typed messages and records as JSON, and read them back."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, Generic, TypeVar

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


@contextmanager
def in_bulk() -> Iterator[None]:
    """Pause the garbage collector, which would scan a large graph many times while it is built."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()
