"""`Context`, the API of a running tool. Its methods are synchronous, and work on any thread."""

import asyncio
import math
import threading
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from pentabus.agents.attempt import Attempt
from pentabus.agents.tools.toolbox.secrets import Secrets
from pentabus.shared.errors import ToolError
from pentabus.shared.messages import Scope, Write
from pentabus.shared.own_files import own_folder
from pentabus.shared.plan import VARIABLE
from pentabus.shared.plumbing.media import Media
from pentabus.shared.settings import Settings, make_ignored
from pentabus.shared.values import Json, JsonText, dump, kind_of, load, shorten

_PROGRESS_SECONDS = 0.1


class Variables:
    """Shared variables. `set` and `incr` commit with the node's Done, so a retry counts once."""

    def __init__(self, attempt: Attempt, secrets: Secrets) -> None:
        self._attempt = attempt
        self._secrets = secrets
        self._lock = threading.Lock()
        self._writes: dict[tuple[Scope, str], Write] = {}

    @property
    def writes(self) -> list[Write]:
        return list(self._writes.values())

    def get(self, name: str, default: Json = None, *, scope: Scope = "job") -> Json:
        """Return the committed value, with this call's own changes applied."""
        key = _key(scope, name)
        own = self._writes.get(key)
        if own and own.op == "set":
            return load(own.value)
        stored = self._attempt.variable(*key).result()
        if own:
            return _add(name, None if stored is None else load(stored), load(own.value))
        return default if stored is None else load(stored)

    def set(self, name: str, value: Json, *, scope: Scope = "job") -> None:
        key = _key(scope, name)
        with self._lock:
            self._writes[key] = Write(*key, "set", dump(value))

    def incr(self, name: str, by: float = 1, *, scope: Scope = "job") -> None:
        """Add to a number; a missing one counts as 0. Parallel calls lose no increment."""
        key = _key(scope, name)
        if type(by) not in (int, float) or not math.isfinite(by):
            raise ToolError(f'the variable "{name}" can only be increased by a finite number')
        with self._lock:
            own = self._writes.get(key) or Write(*key, "incr")
            self._writes[key] = Write(*key, own.op, dump(_add(name, load(own.value), by)))

    def compare_and_set(
        self, name: str, expected: Json, value: Json, *, scope: Scope = "job"
    ) -> bool:
        """Set the variable at once if it equals `expected`; a missing one equals None."""
        key = _key(scope, name)
        if key in self._writes:
            raise ToolError(
                f'compare_and_set cannot follow set or incr of "{name}" in one call: '
                "those commit only when the call ends"
            )
        value = load(self._secrets.json(dump(value)))
        return self._attempt.compare_and_set(*key, expected, value).result()


def _key(scope: Scope, name: str) -> tuple[Scope, str]:
    if scope not in ("job", "fleet"):
        raise ToolError(f'a variable\'s scope is "job" or "fleet", not "{scope}"')
    if not VARIABLE.fullmatch(name):
        raise ToolError(
            f'"{shorten(name, 80)}" is not a variable\'s name: use letters, digits and _'
        )
    return ("fleet", name.removeprefix("fleet.")) if "." in name else (scope, name)


def _add(name: str, value: Json, by: float) -> Json:
    if value is not None and type(value) not in (int, float):
        raise ToolError(f'the variable "{name}" holds {kind_of(value)}, so it cannot be increased')
    return (value or 0) + by


class Context:
    """Give a tool a parameter of this type to get one. The model never sees it."""

    def __init__(
        self, attempt: Attempt, settings: Settings, inputs: JsonText, secrets: Secrets
    ) -> None:
        self.attempt = attempt
        self.settings = settings
        self._inputs = inputs
        self.vars = Variables(attempt, secrets)
        self.attached: Json = None
        self.media: list[Media] = []
        self.mail: list[Write] = []
        self.secrets = secrets
        self._loop = asyncio.get_running_loop()
        self._progress: tuple[str, Json] | None = None  # the latest report
        self._sent: tuple[str, Json] | None = None
        self._throttled = False
        self._closed = False

    @cached_property
    def inputs(self) -> dict[str, Json]:
        """The job's inputs. They may be large, so they are parsed at the first use."""
        return dict(load(self._inputs))

    @property
    def context(self) -> Any:
        """The object that was given to `Agent.run`. In any other process it is None."""
        return self.attempt.caller.context

    @property
    def user(self) -> str | None:
        """Whom the job is for. No model can change it."""
        return self.attempt.assignment.user

    @property
    def idempotency_key(self) -> str:
        """The same for every attempt at this node, and for no other node of any job."""
        return self.attempt.idempotency_key

    @property
    def fencing(self) -> int | None:
        """The fencing token: it rises with every grant of locks. None if the call holds none."""
        return self.attempt.assignment.fencing

    @property
    def workspace(self) -> Path:
        """The job's folder. One that the job names may not exist yet."""
        named = self.attempt.assignment.workspace
        folder = self.settings.workspace / (named or "")
        if named and self.user and named == own_folder(self.user) and not folder.exists():
            with suppress(OSError):  # a workspace that is read-only can still be read
                make_ignored(folder.parent)
                folder.mkdir()
        return folder

    def details(self, data: Json) -> None:
        """Attach data for the application to the node's result. No model or reference sees it."""
        self.attached = data

    def attach(self, name: str, data: bytes) -> None:
        """Show an image or a PDF to the agent's model, beside the result."""
        self.media.append(Media.of(name, data))

    def emit(self, type: str, text: str, data: Json = None) -> None:
        """Add an event to the job's stream."""
        data = load(self.secrets.json(dump(data)))
        with suppress(RuntimeError):  # this thread has outlived the worker's loop
            self._loop.call_soon_threadsafe(self.attempt.emit, type, self.secrets.text(text), data)

    def progress(
        self, text: str = "", done: float | None = None, total: float | None = None
    ) -> None:
        """Report progress. Reports are throttled to ten a second, and the last is always sent."""
        counts = None if done is None else {"done": done, "total": total}
        self._progress = (str(text), counts)
        if not self._throttled:
            self._throttled = True
            with suppress(RuntimeError):  # this thread has outlived the worker's loop
                self._loop.call_soon_threadsafe(self._send_throttled)

    def close(self) -> None:
        """Send the last progress report, and no more. The Executor calls this."""
        self._send_progress()
        self._closed = True

    def _send_throttled(self) -> None:
        self._throttled = False  # before the send, or a concurrent report could be left unsent
        if self._send_progress():
            self._throttled = True
            self._loop.call_later(_PROGRESS_SECONDS, self._send_throttled)

    def _send_progress(self) -> bool:
        latest = self._progress
        if self._closed or latest is None or latest is self._sent:
            return False
        self._sent = latest
        self.attempt.emit("node.progress", shorten(self.secrets.text(latest[0]), 1000), latest[1])
        return True
