"""The processes of one system under test, with a Redis server and a folder of their own."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[1]
PATIENCE = 300  # seconds; only a broken run takes this long


class BenchmarkError(Exception):
    """A run went wrong, so its time means nothing."""


class Processes:
    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self.folder = folder
        self._stack = stack
        self._started: dict[str, subprocess.Popen[bytes]] = {}

    def __getitem__(self, name: str) -> psutil.Process:
        return psutil.Process(self._started[name].pid)

    def start(self, name: str, *command: str) -> None:
        with (self.folder / f"{name}.log").open("wb") as log:
            self._started[name] = process = subprocess.Popen(
                command,
                cwd=self.folder,
                env=os.environ | {"PYTHONPATH": str(ROOT)},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self._stack.callback(_kill, process)

    def python(self, name: str, module: str, *arguments: str) -> None:
        self.start(name, sys.executable, "-m", module, *arguments)

    def redis(self) -> str:
        """Start a server on loopback, and return its URL."""
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        address = ["--bind", "127.0.0.1", "--port", str(port)]
        persistence = ["--appendonly", "yes", "--appendfsync", "always", "--save", ""]
        self.start("redis", "redis-server", *address, *persistence)
        self.expect("redis", "Ready to accept")
        return f"redis://127.0.0.1:{port}"

    def expect(self, name: str, text: str) -> None:
        """Wait until a process has printed the text."""
        self.wait_until(lambda: text in self._output(name), f"{name} did not start")

    def wait_until(self, condition: Callable[[], bool], fault: str) -> None:
        deadline = time.monotonic() + PATIENCE
        while not condition():
            dead = [name for name, process in self._started.items() if process.poll() is not None]
            if dead or time.monotonic() > deadline:
                raise BenchmarkError(f"{', '.join(dead)} exited" if dead else fault)
            time.sleep(0.02)

    def last_words(self) -> str:
        return "\n".join(f"--- {name}\n{self._output(name)[-2000:]}" for name in self._started)

    def _output(self, name: str) -> str:
        return (self.folder / f"{name}.log").read_text(errors="replace")


@contextmanager
def fresh_processes() -> Iterator[Processes]:
    """Leaving the block kills all that was started. An error carries the ends of their logs."""
    with tempfile.TemporaryDirectory(prefix="pentabus-benchmark-") as folder, ExitStack() as stack:
        processes = Processes(Path(folder), stack)
        try:
            yield processes
        except Exception as error:
            error.add_note(processes.last_words())
            raise


def _kill(process: subprocess.Popen[bytes]) -> None:
    if process.poll() is None:
        parent = psutil.Process(process.pid)
        for member in [parent, *parent.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        process.wait()
