"""Real processes for tests: Pentabus's commands, Redis servers, and any other program.

    with Processes(tmp_path, PENTABUS_REDIS_URL=url) as processes:
        fleet = processes.fleet()
        fleet["executor"].kill()

Leaving the block ends all that it started, and prints their output, which pytest shows on failure.
"""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from itertools import count, islice
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
ROLES = ("planner", "executor", "evaluator", "memory")
PATIENCE = 60  # seconds; only a failing test waits this long
_BLOCK = 2000  # ports for each of pytest's workers, below those that the kernel picks from
_FIRST = 12_000 + _BLOCK * (int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]) % 10)
_PORTS = (_FIRST + step % _BLOCK for step in count(os.getpid() * 997))


def require(program):
    """Return a program's path. Without it a test is skipped, or fails if CI is set."""
    if path := shutil.which(program):
        return path
    return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")


def until(condition):
    """Wait for something that sends no event, and return its first true value."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value


def free_port():
    """Return a port that stays free: neither the kernel nor another test process hands it out."""
    for port in islice(_PORTS, _BLOCK):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise OSError("no port is free")


def alive(pid):
    """Say whether a process still runs. A zombie that nobody has reaped does not."""
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout
    return state.strip()[:1] not in (b"", b"Z")


class Process(subprocess.Popen):
    """A process in a group of its own, with both of its outputs in one file."""

    def __init__(self, command, log, **options):
        self.log = log
        with log.open("ab") as file:
            streams = {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file}
            super().__init__(command, start_new_session=True, **streams, **options)

    @property
    def output(self):
        return self.log.read_text(errors="replace")

    def expect(self, pattern, count=1):
        """Wait until the output matches `count` times, and return what `re.findall` gives."""

        def matches():
            ended = self.poll() is not None
            found = re.findall(pattern, self.output)
            assert len(found) >= count or not ended, f"it ended without printing {pattern!r}"
            return len(found) >= count and found

        return until(matches)

    def ready(self):
        self.expect(r"(?i)ready (\(pid|to accept)")
        return self

    def exit_code(self):
        return self.wait(PATIENCE)


class Processes:
    """Starts processes in one folder, cut off from the developer's own fleet and model."""

    def __init__(self, folder, **environment):
        self.folder = folder
        inherited = {k: v for k, v in os.environ.items() if not re.match("PENTABUS_|OPENAI_", k)}
        self.environment = inherited | {"PENTABUS_REDIS_PORT": str(free_port())} | environment
        self.pentabus = [sys.executable, "-P", "-m", "pentabus"]
        self._logs = Path(tempfile.mkdtemp(prefix="pentabus-test-"))
        self._started = []

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for process in reversed(self._started):
            if process.poll() is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
            print(f"--- {' '.join(process.args)}\n{process.output[-20_000:]}")
        shutil.rmtree(self._logs)

    def spawn(self, *command, **environment):
        """Start any program, with these variables on top."""
        log = self._logs / f"{len(self._started)}.log"
        environment = self.environment | environment
        self._started.append(Process([*map(str, command)], log, cwd=self.folder, env=environment))
        return self._started[-1]

    def start(self, *arguments, **environment):
        """Start `pentabus ARGUMENTS`."""
        return self.spawn(*self.pentabus, *arguments, **environment)

    def fleet(self, roles=ROLES):
        """Start a Coordinator and a worker per role, and return them by name once ready."""
        fleet = {role: self.start("worker", "--role", role) for role in roles}
        fleet["coordinator"] = self.start("coordinator")
        return {name: process.ready() for name, process in fleet.items()}

    def redis(self, *options, port=None, program="redis-server"):
        """Start a server on loopback. It has a `url`; pass its `port` to start it again."""
        port = port or free_port()
        plain = ["--bind", "127.0.0.1", "--port", port, "--save", ""]
        server = self.spawn(require(program), *plain, *options).ready()
        server.port, server.url = port, f"redis://127.0.0.1:{port}"
        return server

    def run(self, *command, input=b"", **environment):
        """Run any program to its end. Its `stdout` and `stderr` are text."""
        done = subprocess.run(
            [*map(str, command)],
            cwd=self.folder,
            env=self.environment | environment,
            input=input,
            capture_output=True,
            timeout=PATIENCE,
        )
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        return done

    def submit(self, *arguments, **options):
        """Run scripts/submit.sh, under dash where there is one."""
        require("redis-cli")
        return self.run(*SUBMIT, *arguments, **options)


SUBMIT = (shutil.which("dash") or "/bin/sh", ROOT / "scripts/submit.sh")
