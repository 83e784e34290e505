"""Standard streams and signals: escape unsafe text, survive closed pipes, and handle Ctrl-C."""

import asyncio
import os
import re
import signal
import sys
import threading
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, TextIO

# Control characters, line separators, the marks that reorder text, and lone surrogates.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def one_line(text: str) -> str:
    """Escape whatever could move the cursor, recolour the screen or forge a line of the log."""
    return text if text.isprintable() else _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def paragraphs(text: str) -> str:
    """Escape as `one_line` does, but keep line breaks and tabs."""
    return "\n".join(
        "\t".join(map(one_line, line.split("\t"))) for line in re.split(r"\r?\n", text)
    )


def safe_json(text: str) -> str:
    """Escape the control characters that JSON allows raw. The JSON value stays the same."""
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def write(stream: TextIO, text: str) -> bool:
    """Write a line and flush it. If the reader has gone, drop this and all later output."""
    try:
        stream.write(text + "\n")
        stream.flush()
    except OSError:
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())
        return False
    return True


def say(text: str) -> None:
    write(sys.stdout, paragraphs(text))


def warn(text: str) -> None:
    write(sys.stderr, f"pentabus: {paragraphs(text)}")


def reserve_stdout() -> TextIO:
    """Return standard output, and send whatever else writes there to standard error."""
    sys.stdout.flush()
    reserved = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(2, 1)
    return reserved


def reserve_stdin() -> BinaryIO:
    """Return standard input, and give tools and their child processes /dev/null in its place."""
    reserved = os.fdopen(os.dup(0), "rb")
    with Path(os.devnull).open() as nothing:
        os.dup2(nothing.fileno(), 0)
    return reserved


async def read_lines(stream: BinaryIO, longest: int) -> AsyncIterator[bytes]:
    """Yield lines as they come. One of more than `longest` bytes is cut just past that."""
    loop = asyncio.get_running_loop()
    lines: asyncio.Queue[bytes] = asyncio.Queue()
    taken = threading.Semaphore(0)

    def read() -> None:
        with suppress(RuntimeError):  # the loop has closed
            with suppress(OSError):
                while rest := (line := stream.readline(longest + 1)):
                    while rest and not rest.endswith(b"\n"):
                        rest = stream.readline(65536)
                    loop.call_soon_threadsafe(lines.put_nowait, line)
                    taken.acquire()
            loop.call_soon_threadsafe(lines.put_nowait, b"")

    threading.Thread(target=read, daemon=True).start()  # a pool's thread would block the exit
    while line := await lines.get():
        yield line
        taken.release()


def on_interrupt(action: Callable[[], object]) -> None:
    """Call `action` on the running loop at SIGTERM or Ctrl-C. A second signal exits at once."""
    loop = asyncio.get_running_loop()

    # Plain handlers, not the loop's: the second signal must work while a tool blocks the loop.
    def first(*_: object) -> None:
        for number in _STOP_SIGNALS:
            signal.signal(number, second)
        with suppress(RuntimeError):  # the loop has closed: we are leaving already
            loop.call_soon_threadsafe(action)

    def second(number: int, _: object) -> None:
        if os.isatty(2):
            os.write(2, b"\x1b[?25h\n")  # the live view hides the cursor
        os._exit(128 + number)

    for number in _STOP_SIGNALS:
        signal.signal(number, first)


async def until_interrupted(work: Coroutine[Any, Any, None]) -> None:
    """Await `work`, and cancel it at SIGTERM or Ctrl-C."""
    task = asyncio.create_task(work)
    on_interrupt(task.cancel)
    await asyncio.wait([task])
    if not task.cancelled():
        task.result()
