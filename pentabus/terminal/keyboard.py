"""Read what the person types while a chat's job runs, and steer the job with it."""

import asyncio
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Literal

from pentabus.client.async_job import AsyncJob
from pentabus.shared.errors import PentabusError
from pentabus.shared.events import Event
from pentabus.shared.values import shorten
from pentabus.terminal.io import warn
from pentabus.terminal.polling import POLL_SECONDS, Poller, take_typed
from pentabus.terminal.replies import is_own_turn

LEAVING = ("/exit", "/quit")
_CLOSING = ("/new", *LEAVING)


def command_in(line: str) -> str | None:
    return line.lower() if line.startswith("/") and line[1:].isalpha() else None


@dataclass
class _Line:
    text: str
    state: Literal["held", "new", "sent", "stored", "heard"]


class Keyboard(Poller):
    """Sends each typed line to the job as a message. With no terminal, it reads nothing.

    The chat's commands wait for the job's end, as does all that follows one which ends the
    conversation. From earlier jobs, `begun` is the start of a line that is not yet complete, and
    `ahead` the lines that still wait.
    """

    def __init__(self, job: AsyncJob, begun: str, ahead: Iterable[str]) -> None:
        self._job = job
        self._steers = not any(command_in(line) in _CLOSING for line in ahead)
        self._begun = begun.encode()
        self._lines: list[_Line] = []
        self._listening = os.isatty(0)

    @property
    def begun(self) -> str:
        return self._begun.decode(errors="replace")

    @property
    def typed(self) -> list[str]:
        return [line.text for line in self._lines]

    @property
    def left(self) -> list[str]:
        """The other lines, in their order. Messages in a row are joined, to make one turn."""
        left: list[str] = []
        for text in (line.text for line in self._lines if line.state != "heard"):
            if left and not command_in(left[-1]) and not command_in(text):
                left[-1] += f"\n{text}"
            else:
                left.append(text)
        return left

    def notice(self, event: Event) -> None:
        if event.type == "job.steered":  # it may be somebody else's message
            start = event.text or ""
            for line in self._lines:
                if line.state == "sent" and shorten(line.text, len(start)) == start:
                    line.state = "stored"
                    break
        elif event.type == "node.started" and is_own_turn(event.node):
            for line in self._lines:
                line.state = "heard" if line.state == "stored" else line.state

    @contextmanager
    def lent(self) -> Iterator[None]:
        """Leave the terminal to a prompt, once the lines typed before it are read."""
        self._read()
        listening, self._listening = self._listening, False
        try:
            yield
        finally:
            self._listening = listening

    async def _serve(self) -> None:
        while os.isatty(0):
            self._read()
            for line in [line for line in self._lines if line.state == "new"]:
                await self._send(line)
            await asyncio.sleep(POLL_SECONDS)

    async def _send(self, line: _Line) -> None:
        line.state = "sent"
        try:
            await self._job.steer(line.text)
        except PentabusError as error:
            with suppress(PentabusError):
                if not (await self._job.status()).ended:
                    warn(f"{error}; the line waits until this job has ended")

    def _read(self) -> None:
        with suppress(OSError):  # the terminal has gone
            # Ctrl-D leaves only at the chat's prompt.
            while self._listening and (typed := take_typed()):
                # Lines pasted at the prompt come all at once, and end as they were typed.
                *whole, rest = re.split(rb"\r\n?|\n", typed)
                for part in whole:
                    self._end_line(self._begun + part)
                self._begun += rest

    def _end_line(self, typed: bytes) -> None:
        if typed.endswith(b"\\"):
            self._begun = typed[:-1] + b"\n"
            return
        self._begun = b""
        try:
            text = typed.decode("utf-8-sig").strip()
        except UnicodeError:
            warn("that line is not UTF-8 text")
            return
        if command := command_in(text):
            self._steers &= command not in _CLOSING
        if text:
            self._lines.append(_Line(text, "new" if self._steers and not command else "held"))
