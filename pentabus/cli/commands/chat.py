"""`pentabus chat`: each line is a goal, and all are jobs of one conversation.

The main thread reads lines and takes Ctrl-C. The fleet has a loop on another thread.
"""

import asyncio
import os
import secrets
import signal
import sys
from collections.abc import Iterable, Iterator
from contextlib import AsyncExitStack, closing, contextmanager, suppress

from pentabus.fleet import Fleet, open_fleet
from pentabus.shared.errors import InputError, PentabusError, suggest
from pentabus.shared.events import Event
from pentabus.shared.jobs import parse_job
from pentabus.shared.messages import kind_at
from pentabus.shared.plan import Job
from pentabus.shared.plumbing.background_loop import BackgroundLoop
from pentabus.shared.settings import Settings
from pentabus.shared.values import shorten
from pentabus.terminal.io import one_line, paragraphs, say, warn
from pentabus.terminal.log import NOTABLE
from pentabus.terminal.prompts import Prompts
from pentabus.terminal.report import pretty, show_ending
from pentabus.terminal.views import View

_HELP = """\
/history  show this conversation
/new      start another
/job      show the id of the last turn's job, for `status`, `replay` and `fork`
/exit     leave; so does Ctrl-D
Ctrl-C stops a turn. End a line with \\ to go on in the next."""
_RECALLED_TURNS = 3
_REMEMBERED_LINES = 1000
_MARKS = {"node.started": "→", "node.done": "←", "node.failed": "✗", "node.interrupted": "✗"}


class Transcript(View):
    """Prints a model's words as they come, and a line for each call and each result."""

    def __init__(self) -> None:
        self.spoken = ""  # the latest reply, as far as it was shown
        self._speaker: tuple[str | None, int | None] | None = None  # a node, and its attempt
        self._unheard: set[str | None] = set()  # those that began while another was speaking
        self._held: list[Event] | None = None
        self._dim = (
            "\x1b[2m{}\x1b[0m" if sys.stdout.isatty() and not os.getenv("NO_COLOR") else "{}"
        )

    def show(self, events: Iterable[Event]) -> None:
        for event in events:
            node = event.node or ""
            if self._held is not None:
                self._held.append(event)
            elif event.type == "text.delta":
                self._hear(event)
            elif self._speaker and self._speaker[0] == node and event.type == "node.done":
                self.end_line()
            elif event.type in _MARKS and (kind_at(node) == "work" or _MARKS[event.type] == "✗"):
                self._remark(f"{_MARKS[event.type]} {event.action} {event.text or event.preview}")
            elif event.type in (*NOTABLE, "job.stalled", "node.retrying", "node.progress"):
                self._remark(f"· {event.type.replace('.', ' ')}: {event.text}")

    @contextmanager
    def paused(self) -> Iterator[None]:
        self.end_line()
        self._held = held = list[Event]()
        try:
            yield
        finally:
            self._held = None
            self.show(held)

    def end_line(self) -> None:
        if self._speaker and not self.spoken.endswith("\n"):
            say("")
        self._speaker = None

    def _hear(self, event: Event) -> None:
        """One voice at a time. Of an agent at work for another, the result is enough."""
        speaker = event.node, event.attempt
        if self._speaker and self._speaker[0] != event.node:
            self._unheard.add(event.node)
        if event.node in self._unheard or "." in (event.node or ""):
            return
        if event.data or speaker != self._speaker:  # its data marks a reply that starts again
            self.end_line()
            self._speaker, self.spoken = speaker, ""
        self.spoken += event.text or ""
        print(paragraphs(event.text or ""), end="", flush=True)

    def _remark(self, text: str) -> None:
        self.end_line()
        print(self._dim.format(one_line(shorten(f"  {text}", 200))), flush=True)


class _Chat:
    def __init__(self, fleet: Fleet, background: BackgroundLoop, fields: dict[str, str]) -> None:
        self._fleet = fleet
        self._background = background
        self._fields = fields
        self._last: str | None = None

    def begin(self, name: str | None) -> None:
        self._fields["conversation"] = name = name or f"chat-{secrets.token_hex(4)}"
        if sys.stdin.isatty():
            warn(f"/help lists the commands. To come back: pentabus chat --conversation {name}")
            self._background.call(self._history(_RECALLED_TURNS))

    def take(self, line: str) -> None:
        command = line.lower() if line.startswith("/") and line[1:].isalpha() else None
        if command is None:
            self._answer(line)
        elif command == "/new":
            self.begin(None)
        elif command == "/history":
            self._background.call(self._history(0))
        elif command == "/job":
            say(self._last or "there has been no turn yet")
        elif command == "/help":
            say(_HELP)
        else:
            known = ("/help", "/history", "/new", "/job", "/exit")
            raise InputError(f'there is no command "{command}"{suggest(command, known)}')

    def _answer(self, goal: str) -> None:
        job = parse_job({"goal": goal, "judge": False, **self._fields}, self._fleet.settings.limits)
        stop = asyncio.Event()
        turn = self._background.submit(self._turn(job, stop))
        try:
            turn.result()
        except KeyboardInterrupt:
            self._background.loop.call_soon_threadsafe(stop.set)
            turn.result()

    async def _turn(self, spec: Job, stop: asyncio.Event) -> None:
        job, view = await self._fleet.submit(spec), Transcript()
        self._last = job.id
        self._fleet.unfinished.add(job.id)  # on a standing fleet too, it ends when we leave

        async def cancel() -> None:
            await stop.wait()
            with suppress(InputError):  # it has ended already
                await job.cancel()

        cancelling = asyncio.create_task(cancel())
        try:
            async with Prompts(job, view) as prompts:
                async for event in job.events():
                    view.show([event])
                    prompts.notice(event)
        finally:
            cancelling.cancel()
            view.end_line()
        result = await job.wait()
        if stop.is_set() and result.status == "cancelled":
            say(" (stopped)")
        elif result.status != "done" or result.output != view.spoken:
            show_ending(result)
        await self._fleet.finish(job)

    async def _history(self, count: int) -> None:
        name = self._fields["conversation"]
        for turn in await self._fleet.client.records.conversation(name, count):
            reply = pretty(turn["output"]) if turn["status"] == "done" else f"({turn['status']})"
            say(f"> {turn['goal']}\n{reply}")


def chat(settings: Settings, fields: dict[str, str]) -> int:
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    signal.signal(signal.SIGHUP, lambda number, _: sys.exit(128 + number))
    stack = AsyncExitStack()
    with closing(BackgroundLoop()) as background, _remembering(settings):
        try:
            fleet = background.call(stack.enter_async_context(open_fleet(settings)))
            background.call(fleet.check(parse_job({"goal": "-", **fields}, settings.limits)))
            talk = _Chat(fleet, background, fields)
            talk.begin(fields.get("conversation"))
            for line in _lines():
                try:
                    talk.take(line)
                except PentabusError as error:
                    warn(str(error))
        finally:
            background.call(stack.aclose())
    return 0


def _lines() -> Iterator[str]:
    prompts = ("\n> ", "  ") if sys.stdin.isatty() else ("", "")
    while True:
        try:
            line = input(prompts[0])
            while line.endswith("\\"):
                line = f"{line[:-1]}\n{input(prompts[1])}"
            line = line.encode().decode("utf-8-sig").strip()
        except EOFError:
            return
        except UnicodeError:
            warn("that line is not UTF-8 text")
            continue
        except KeyboardInterrupt:
            if not sys.stdin.isatty():
                raise
            say("\n(Ctrl-D leaves)")
            continue
        if line.lower() in ("/exit", "/quit"):
            return
        if line:
            yield line


@contextmanager
def _remembering(settings: Settings) -> Iterator[None]:
    """Give a terminal line editing, and the lines of earlier chats under the arrow keys."""
    if not sys.stdin.isatty():
        yield
        return
    import readline

    file = settings.state_folder / "chat-history"
    readline.set_history_length(_REMEMBERED_LINES)
    with suppress(OSError):
        readline.read_history_file(file)
    try:
        yield
    finally:
        with suppress(OSError):  # with no state folder, nothing is kept
            readline.write_history_file(file)
