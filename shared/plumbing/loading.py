"""Import large packages without the garbage collector, which would scan them again and again."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType

from pentabus.shared.plumbing.codec import in_bulk


@contextmanager
def loading() -> Iterator[None]:
    """What imports make lasts, so it goes straight to the collector's oldest generation."""
    before = len(sys.modules)
    with in_bulk():
        yield
        if len(sys.modules) > before and not gc.get_freeze_count():  # the program's own stay frozen
            gc.freeze()
            gc.unfreeze()


def load_module(name: str) -> ModuleType:
    with loading():
        return import_module(name)
