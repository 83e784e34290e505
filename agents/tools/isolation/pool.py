"""`pentabus worker --role isolated`: load the tools once, then fork and supervise RQ workers.

Run as a module, it serves one private worker, which writes its settings to the standard input.
"""

import gc
import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from pentabus.agents.tools.builtin.shell import placeholders
from pentabus.agents.tools.isolation import PrivatePool
from pentabus.agents.tools.sources.registry import Toolbox
from pentabus.agents.tools.toolbox import import_object, tool
from pentabus.shared.catalog import ISOLATED
from pentabus.shared.configuration import settings_from
from pentabus.shared.errors import describe
from pentabus.shared.keys import Keys
from pentabus.shared.redis.connection import FAULTS, log
from pentabus.shared.settings import Settings
from pentabus.shared.values import load

_PAUSE_SECONDS = 0.5


def serve(
    settings: Settings,
    queues: Sequence[str] = (),
    *,
    size: int | None = None,
    private: PrivatePool | None = None,
    lifeline: bool = False,
    on_ready: Callable[[], object] = lambda: None,
) -> None:
    """Serve until a signal or, with `lifeline`, until the standard input closes."""
    os.environ["RQ_KEY_PREFIX"] = Keys(settings.redis.namespace).rq  # read when rq is imported
    from pentabus.agents.tools.builtin.shell.sandbox import bubblewrap
    from pentabus.agents.tools.isolation.rq_worker import RqWorker

    del os.environ["RQ_KEY_PREFIX"]
    paths = private.tools if private else {}
    given = [tool(import_object(path, settings), name=name) for name, path in paths.items()]
    toolbox = Toolbox(settings, given, only_extra=bool(private and private.only_extra))
    tools = {k: t for k, t in toolbox.tools.items() if t.options.isolation or k in paths}
    if tools.get("bash") in toolbox.built_in and not bubblewrap():  # cached before any fork
        log.warning("bash has no sandbox here: bubblewrap is missing, or cannot make namespaces")
    named = [t.spec.queue for t in tools.values()] if "*" in queues else queues
    queues = [private.queue] if private else list(dict.fromkeys([ISOLATED, *named]))
    size = (size or settings.workers.processes) if tools else 0

    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda got, _: signals.append(got))
    runners: dict[BaseProcess, Any] = {}
    gc.freeze()
    on_ready()
    last_error = None
    while not signals:
        _reap(runners)
        try:
            while len(runners) < size:
                runner = RqWorker(settings, tools, queues)
                process = multiprocessing.get_context("fork").Process(target=runner.serve)
                process.start()
                runners[process] = runner
            last_error = None
        except FAULTS as error:
            if last_error != (last_error := describe(error)):  # log each error once
                log.warning("isolated workers cannot start yet: %s", last_error)
        if wait([0] if lifeline else [], _PAUSE_SECONDS) and not os.read(0, 4096):
            break
    _drain(runners, 0 if private else settings.workers.drain_seconds, signals)
    if private and runners:
        with suppress(*FAULTS):
            runner.connection.delete(Keys(settings.redis.namespace).rq_queue(private.queue))
    _reap(runners)
    placeholders.remove(settings)


def _drain(runners: dict[BaseProcess, Any], seconds: float, signals: list[int]) -> None:
    deadline = time.monotonic() + seconds
    for process in runners:
        process.terminate()
    while any(p.is_alive() for p in runners) and time.monotonic() < deadline and len(signals) < 2:
        time.sleep(0.02)
    for process in runners:
        process.kill()
        process.join()


def _reap(runners: dict[BaseProcess, Any]) -> None:
    for process in [process for process in runners if not process.is_alive()]:
        with suppress(*FAULTS):
            runners.pop(process).register_death()  # a killed worker could not do this itself


if __name__ == "__main__":
    _document, _folder, _file, sys.path[:], _private = load(sys.stdin.buffer.readline())
    _settings = settings_from(_document, Path(_folder))
    _settings._file = _file and Path(_file)
    serve(_settings, private=PrivatePool(**_private), lifeline=True)
