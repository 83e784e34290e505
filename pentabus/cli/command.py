"""Turn a function into a command: load its settings, run it, and exit with its code."""

import gc
import inspect
import logging
import os
import sys
from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Annotated, Any, NoReturn, TypeVar

import typer
import uvloop
from typer.core import TyperCommand

from pentabus.cli.arguments import settings_for
from pentabus.cli.options import Config, Trust
from pentabus.shared.errors import InputError, PentabusError
from pentabus.shared.settings import Settings
from pentabus.terminal.io import say, warn
from pentabus.trust import settle

F = TypeVar("F", bound=Callable[..., Any])
Trusted = Annotated[Settings, "trusted"]  # for a command that runs the code which the settings name


class Commands(typer.Typer):
    def __init__(self, **options: Any) -> None:
        super().__init__(add_completion=False, rich_markup_mode=None, **options)

    def add(self, name: str | None = None, *, beside: str = "", **options: Any) -> Callable[[F], F]:
        """Register a function that returns an exit code or None, directly or from a coroutine.

        Its parameter `settings` becomes the option `--config`, and `--trust` too if it is Trusted.
        If the argument that `beside` names is a path, the settings may come from its folder.
        A plain function that returns a coroutine can read the terminal before the loop starts.
        """

        def register(function: F) -> F:
            parameters = dict(inspect.signature(function).parameters)
            settings = parameters.pop("settings", None)
            trusts = settings is not None and settings.annotation == Trusted
            for key, kind, wanted in (("trust", Trust, trusts), ("config", Config, settings)):
                if wanted:
                    parameters[key] = inspect.Parameter(
                        key, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind
                    )

            def call(given: dict[str, Any]) -> Any:
                if settings:
                    target = str(given.get(beside, ""))
                    given["settings"] = settings_for(target, given.pop("config"))
                if trusts:
                    trusted(given["settings"], given.pop("trust"))
                return function(**given)

            @wraps(function, assigned=("__name__", "__doc__"))
            def command(**given: Any) -> None:
                execute(lambda: call(given))

            vars(command)["__signature__"] = inspect.Signature([*parameters.values()])
            self.command(name, **options)(command)
            return function

        return register


class TakesGoal(TyperCommand):
    """A command that reports extra arguments as a goal that lacks its quotes."""

    allow_extra_args = True

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if extra := super().parse_args(ctx, args):
            ctx.fail(f"unexpected argument {extra[0]!r}; put quotes around a goal or other text")
        return extra


def trusted(settings: Settings, answer: bool | None) -> Settings:
    os.environ["PENTABUS_TRUST"] = "yes" if settle(settings, answer) else "no"  # for our children
    return settings


def say_ready(name: str, settings: Settings) -> None:
    say(f'{name} ready (pid {os.getpid()}, namespace "{settings.redis.namespace}")')


class _Warnings(logging.Handler):
    """Prints log records, but not quick repeats: every connection reports the same outage."""

    _last = ("", 0.0)

    def emit(self, record: logging.LogRecord) -> None:
        text = self.format(record)
        if text != self._last[0] or record.created > self._last[1] + 5:
            self._last = text, record.created
            warn(text)


def execute(command: Callable[[], Coroutine[Any, Any, int | None] | int | None]) -> NoReturn:
    """Run a command and exit with its code. Our own errors are one message, not a traceback."""
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace", line_buffering=True)  # type: ignore[union-attr]
    log = logging.getLogger("pentabus")
    log.addHandler(_Warnings())
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        work = command()
        code = uvloop.run(work) if isinstance(work, Coroutine) else work
    except PentabusError as error:
        warn(str(error))
        code = 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        code = 130
    gc.freeze()  # a last collection would only delay the exit
    sys.exit(code)
