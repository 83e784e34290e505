"""Ask the person at the terminal for a job's approvals and answers."""

import asyncio
import os
import sys
import termios
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from difflib import unified_diff

from pentabus.client.async_job import AsyncJob
from pentabus.shared.errors import PentabusError
from pentabus.shared.events import Event
from pentabus.shared.result import Waiting
from pentabus.terminal.io import one_line, paragraphs, warn, write
from pentabus.terminal.polling import POLL_SECONDS, Poller, take_typed
from pentabus.terminal.report import answering_command, pretty
from pentabus.terminal.view import View

_SETTLED = ("node.approved", "node.rejected", "node.answered", "node.failed", "node.cancelled")


class Prompts(Poller):
    """One prompt at a time. A prompt goes away if somebody answers from elsewhere.

    `borrow` takes the terminal's input from whatever else reads it, for as long as a prompt lasts.
    """

    def __init__(
        self,
        job: AsyncJob,
        view: View,
        borrow: Callable[[], AbstractContextManager[None]] = nullcontext,
    ) -> None:
        self._borrow = borrow
        self._job = job
        self._view = view
        self._interactive = os.isatty(0) and os.isatty(2)
        self._open: set[str] = set()
        self._wanted = asyncio.Event()

    def notice(self, event: Event) -> None:
        if event.type == "node.waiting" and isinstance(event.data, dict) and "needs" in event.data:
            self._open.add(event.node or "")
            self._wanted.set()
        elif event.type in _SETTLED:
            self._open.discard(event.node or "")

    async def _serve(self) -> None:
        while await self._wanted.wait():
            self._wanted.clear()
            # Ask from the job's status, because a resumed job's events include old questions.
            for waiting in (await self._job.status()).waiting:
                try:
                    await self._ask(waiting)
                except PentabusError as error:
                    warn(str(error))

    async def _ask(self, waiting: Waiting) -> None:
        if waiting.node not in self._open:
            return
        if self._interactive:
            with self._view.paused(), self._borrow(), suppress(EOFError):
                await (self._approval if waiting.needs == "approval" else self._question)(waiting)
                self._open.discard(waiting.node)
        if waiting.node in self._open:
            command = answering_command(self._job.id, waiting.node, waiting.needs)
            warn(f"to go on, type in this folder: {command}")
        self._open.discard(waiting.node)

    async def _approval(self, waiting: Waiting) -> None:
        node = waiting.node
        heading = one_line(f"{node} needs approval: {waiting.reason}")
        write(sys.stderr, f"\n{heading}\n{one_line(waiting.action)} {_shown(waiting)}")
        reply = ""
        while reply not in ("y", "yes", "n", "no"):
            reply = (await self._read(node, "Run this call? [y/n] ")).strip().lower()
        if reply.startswith("y"):
            await self._job.approve(node, since=waiting.since)
        else:
            reason = await self._read(node, "Why not? (optional) ")
            await self._job.reject(node, reason or None, since=waiting.since)

    async def _question(self, waiting: Waiting) -> None:
        write(sys.stderr, f"\n{one_line(waiting.node)} asks: {paragraphs(waiting.reason)}")
        text = await self._read(waiting.node, "> ")
        await self._job.answer(waiting.node, text, since=waiting.since)

    async def _read(self, node: str, prompt: str) -> str:
        termios.tcflush(0, termios.TCIFLUSH)  # earlier keystrokes must not count as an answer
        print(prompt, end="", file=sys.stderr, flush=True)
        while node in self._open:
            if (typed := take_typed()) is None:
                await asyncio.sleep(POLL_SECONDS)
            elif typed:
                return typed.decode(errors="replace").rstrip("\r\n")
            else:
                self._interactive = False
                break
        write(sys.stderr, "")
        raise EOFError


def _shown(call: Waiting) -> str:
    """Show all of a call's arguments: an edit as a diff, and the rest as JSON."""
    rest = dict(call.input)
    old, new = rest.pop("old", None), rest.pop("new", None)
    if call.action != "edit_file" or not (isinstance(old, str) and isinstance(new, str)):
        return pretty(call.input)
    lines = list(unified_diff(old.split("\n"), new.split("\n"), n=len(old), lineterm=""))[3:]
    return paragraphs("\n".join([pretty(rest), *lines]))
