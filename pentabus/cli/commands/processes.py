"""`up`, `coordinator` and `worker`: run the processes of a standing fleet."""

import asyncio
import gc
import os
import sys
import threading
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import partial
from typing import Annotated, Any

from typer import Option

from pentabus.cli.command import Commands, Trusted, say_ready
from pentabus.cli.options import Verbose
from pentabus.local import embedded
from pentabus.local.supervisor import supervise
from pentabus.shared.catalog import ISOLATED
from pentabus.shared.errors import InputError, suggest
from pentabus.shared.messages import ROLES
from pentabus.shared.settings import Settings
from pentabus.terminal.io import on_interrupt, reserve_stdin, say, warn
from pentabus.terminal.log import Log

_REPLACE_ME = os.EX_TEMPFAIL

commands = Commands()


@commands.add()
def up(
    settings: Trusted,
    executors: Annotated[int, Option(metavar="N", min=1, help="Executor processes.")] = 1,
    verbose: Verbose = False,
) -> int:
    return supervise(settings, executors=executors, verbose=verbose)


@commands.add()
async def coordinator(settings: Settings, verbose: Verbose = False) -> None:
    from pentabus.coordinator.process import Coordinator

    embedded.require_redis(settings, "a standing Coordinator")
    with embedded.serve(settings):
        process = Coordinator(settings, Log(sys.stdout, verbose).show)
        _on_shutdown(process.stop)

        def ready() -> None:
            gc.freeze()
            say_ready("coordinator", settings)

        await process.run(ready)


@commands.add()
def worker(
    settings: Trusted,
    roles: Annotated[
        list[str],
        Option("--role", metavar="ROLE", help="planner, executor, evaluator, memory or isolated."),
    ],
    concurrency: Annotated[int | None, Option(metavar="N", min=1, help="Nodes at once.")] = None,
    queues: Annotated[
        list[str] | None, Option("--queue", metavar="NAME", help="Serve the tools of this queue.")
    ] = None,
) -> Coroutine[Any, Any, int] | None:
    start: Callable[..., Coroutine[Any, Any, int] | None]
    start = _isolated if ISOLATED in roles else _worker
    return start(settings, roles, concurrency, queues or [])


async def _worker(
    settings: Settings, names: list[str], concurrency: int | None, queues: list[str]
) -> int:
    from pentabus.agents.roles import build_worker

    for name in names:
        if name not in ROLES:
            raise InputError(f'there is no role "{name}"{suggest(name, (*ROLES, ISOLATED))}')
    roles = [role for role in ROLES if role in names]
    if queues and "executor" not in roles:
        raise InputError("--queue names a queue of tools, so it needs --role executor")
    with embedded.serve(settings):
        process = build_worker(
            settings, roles, concurrency=concurrency, queues=queues, own_process=True
        )
        process.on_stuck = _exit_stuck

        def drain() -> None:
            process.drain()
            say(f"{', '.join(roles)} draining (pid {os.getpid()})")

        async def announce() -> None:
            await process.ready.wait()
            gc.freeze()
            say_ready(", ".join(roles), settings)

        _on_shutdown(drain)
        announcing = asyncio.create_task(announce())
        try:
            await process.run()
        finally:
            announcing.cancel()
    return _REPLACE_ME if process.worn_out else 0


def _exit_stuck() -> None:
    warn("a tool blocks this worker's event loop past its timeout; exiting")
    os._exit(_REPLACE_ME)


def _isolated(
    settings: Settings, names: list[str], concurrency: int | None, queues: list[str]
) -> None:
    from pentabus.agents.tools.isolation.pool import serve

    if set(names) != {ISOLATED}:
        raise InputError(f"--role {ISOLATED} forks, so it shares its process with no other role")
    ready = partial(say_ready, ISOLATED, settings)
    lifeline = bool(os.environ.get("PENTABUS_SUPERVISED"))
    with embedded.serve(settings):
        serve(settings, queues, size=concurrency, lifeline=lifeline, on_ready=ready)


def _on_shutdown(stop: Callable[[], None]) -> None:
    """Call `stop` at a signal, or when the supervisor's end of our standard input closes."""
    on_interrupt(stop)
    if not os.environ.get("PENTABUS_SUPERVISED"):
        return
    loop = asyncio.get_running_loop()
    lifeline = reserve_stdin()

    def watch() -> None:
        with suppress(OSError):
            while os.read(lifeline.fileno(), 4096):
                pass
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(stop)

    threading.Thread(target=watch, daemon=True).start()
