"""`pentabus chat`: run each line that the user types as a job of one conversation.

The main thread reads lines and handles Ctrl-C. The fleet's event loop runs on another thread, and
reads the lines that are typed while a job runs.
"""

import asyncio
import secrets
import signal
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import AsyncExitStack, closing, contextmanager, suppress

from pentabus.cli.arguments import job_fields
from pentabus.cli.command import Commands, Trusted
from pentabus.cli.options import AgentName, Conversation, User
from pentabus.fleet import Fleet, open_fleet
from pentabus.shared.errors import InputError, PentabusError, suggest
from pentabus.shared.jobs import parse_job
from pentabus.shared.plan import JobSpec
from pentabus.shared.plumbing.background_loop import BackgroundLoop
from pentabus.shared.settings import Settings
from pentabus.shared.users import LOCAL_USER
from pentabus.terminal.io import paragraphs, say, warn
from pentabus.terminal.keyboard import LEAVING, Keyboard, command_in
from pentabus.terminal.prompts import Prompts
from pentabus.terminal.report import pretty, show_ending
from pentabus.terminal.transcript import Transcript

_HELP = """\
/history  show this conversation
/new      start another
/job      show the id of the last turn's job, for `status`, `replay` and `fork`
/exit     leave; so does Ctrl-D
A line typed while the agent works steers it. Ctrl-C stops a turn.
End a line with \\ to go on in the next."""
_RECALLED_TURNS = 3
_HISTORY_LINES = 1000

commands = Commands()


class _Chat:
    def __init__(self, fleet: Fleet, background: BackgroundLoop, fields: dict[str, str]) -> None:
        self._fleet = fleet
        self._background = background
        self._fields = fields
        self._last_job: str | None = None
        self._ahead: deque[str] = deque()  # lines that were typed during a job, and not taken by it
        self._begun = ""  # the start of one that was not complete at the job's end

    def lines(self) -> Iterator[str]:
        while True:
            if self._ahead:
                line = self._ahead.popleft()
                say(f"\n> {line}")
            else:
                begun, self._begun = self._begun, ""
                line = _read_line(begun)
            if line.lower() in LEAVING:
                return
            if line:
                yield line

    def begin(self, name: str | None) -> None:
        self._fields["conversation"] = name = name or f"chat-{secrets.token_hex(4)}"
        if sys.stdin.isatty():
            warn(f"/help lists the commands. To come back: pentabus chat --conversation {name}")
            self._background.call(self._show_turns(_RECALLED_TURNS))

    def handle(self, line: str) -> None:
        command = command_in(line)
        if command is None:
            self._answer(line)
        elif command == "/new":
            self.begin(None)
        elif command == "/history":
            self._background.call(self._show_turns(0))
        elif command == "/job":
            say(self._last_job or "there has been no turn yet")
        elif command == "/help":
            say(_HELP)
        else:
            known = ("/help", "/history", "/new", "/job", "/exit")
            raise InputError(f'there is no command "{command}"{suggest(command, known)}')

    def _answer(self, goal: str) -> None:
        job = parse_job({"goal": goal, **self._fields}, self._fleet.settings.limits)
        stop = asyncio.Event()
        turn = self._background.submit(self._turn(job, stop))
        try:
            turn.result()
        except KeyboardInterrupt:
            self._background.loop.call_soon_threadsafe(stop.set)
            try:
                turn.result()
            finally:  # as the terminal drops what was typed ahead
                self._ahead.clear()
                self._begun = ""

    async def _turn(self, spec: JobSpec, stop: asyncio.Event) -> None:
        job, view = await self._fleet.submit(spec), Transcript()
        self._last_job = job.id
        self._fleet.unfinished.add(job.id)  # cancel it when we exit, even on a standing fleet

        async def cancel() -> None:
            await stop.wait()
            with suppress(InputError):  # it has ended already
                await job.cancel()

        cancelling = asyncio.create_task(cancel())
        keyboard = Keyboard(job, self._begun, self._ahead)
        try:
            async with keyboard, Prompts(job, view, keyboard.lent) as prompts:
                async for event in job.events():
                    view.show([event])
                    prompts.notice(event)
                    keyboard.notice(event)
        finally:
            cancelling.cancel()
            view.end_line()
            self._ahead += keyboard.left
            self._begun = keyboard.begun
            _add_to_history(keyboard.typed)
        result = await job.wait()
        if stop.is_set() and result.status == "cancelled":
            say(" (stopped)")
        elif result.status != "done" or result.output != view.spoken:
            show_ending(result)
        await self._fleet.finish(job)

    async def _show_turns(self, count: int) -> None:
        user, name = self._fields["user"], self._fields["conversation"]
        for turn in await self._fleet.client.records.conversation(user, name, count):
            reply = pretty(turn["output"]) if turn["status"] == "done" else f"({turn['status']})"
            say(f"> {turn['goal']}\n{reply}")


@commands.add()
def chat(
    settings: Trusted, agent: AgentName = None, conversation: Conversation = None, user: User = None
) -> None:
    fields = {"user": LOCAL_USER} | job_fields(agent=agent, conversation=conversation, user=user)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    signal.signal(signal.SIGHUP, lambda number, _: sys.exit(128 + number))
    stack = AsyncExitStack()
    with closing(BackgroundLoop()) as background, _line_editing(settings):
        try:
            fleet = background.call(stack.enter_async_context(open_fleet(settings)))
            background.call(fleet.check(parse_job({"goal": "-", **fields}, settings.limits)))
            session = _Chat(fleet, background, fields)
            session.begin(fields.get("conversation"))
            for line in session.lines():
                try:
                    session.handle(line)
                except PentabusError as error:
                    warn(str(error))
            background.call(fleet.pause_conversations())
        finally:
            background.call(stack.aclose())


def _read_line(begun: str) -> str:
    """Read the rest of a line. It is empty if it was dropped, and `/exit` at the input's end."""
    prompts = (f"\n> {paragraphs(begun)}", "  ") if sys.stdin.isatty() else ("", "")
    try:
        line = begun + input(prompts[0])
        while line.endswith("\\"):
            line = f"{line[:-1]}\n{input(prompts[1])}"
        return line.encode().decode("utf-8-sig").strip()
    except EOFError:
        return "/exit"
    except UnicodeError:
        warn("that line is not UTF-8 text")
    except KeyboardInterrupt:
        if not sys.stdin.isatty():
            raise
        say("\n(Ctrl-D leaves)")
    return ""


def _add_to_history(lines: list[str]) -> None:
    if not lines:
        return
    import readline

    for line in lines:
        readline.add_history(line)


@contextmanager
def _line_editing(settings: Settings) -> Iterator[None]:
    """On a terminal, turn on readline, with the history of earlier chats."""
    if not sys.stdin.isatty():
        yield
        return
    import readline

    file = settings.state_folder / "chat-history"
    readline.set_history_length(_HISTORY_LINES)
    with suppress(OSError):
        readline.read_history_file(file)
    try:
        yield
    finally:
        with suppress(OSError):  # with no state folder, nothing is kept
            readline.write_history_file(file)
