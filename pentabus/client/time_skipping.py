"""`skipping_time()`, and whether this process is inside it."""

from collections.abc import Iterator
from contextlib import contextmanager

_blocks: list[None] = []  # one for each that is open, on any thread


@contextmanager
def skipping_time() -> Iterator[None]:
    """End sleeps and timeouts at once, in their order, whenever nothing else can run.

    It applies to the jobs that this process submits, follows or waits for inside the block.
    """
    _blocks.append(None)
    try:
        yield
    finally:
        _blocks.pop()


def skips_time() -> bool:
    return bool(_blocks)
