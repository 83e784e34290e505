"""Start, share and stop the Redis server that a folder gets when no URL is configured.

All processes of the folder share it. They agree through files in `.pentabus/`:

    redis.lock    held by whoever is starting the server
    redis.users   every user holds a shared lock on it; the last user can lock it exclusively
    redis.pid     locked by the server itself, so the lock ends exactly when the server does
    redis.url     the server's URL, on one line
    redis/        its append-only file, log and socket

The kernel drops a killed process's locks. A small reaper process waits for the last lock on
`redis.users` to go, so that the server stops even if all its users were killed.
"""

from __future__ import annotations

import fcntl
import hashlib
import logging
import mmap
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, Self
from urllib.parse import quote, urlsplit

from pentabus.shared.errors import BusError, SettingsError

if TYPE_CHECKING:
    from pentabus.shared.settings import Settings

_INSTALL = "install it with `apt install redis-server` or `brew install redis`"
NOT_DURABLE = f"Redis is not installed, so unfinished jobs will not survive a restart; {_INSTALL}"
_LONGEST_SOCKET_PATH = 100  # bytes; Linux allows 107 and macOS 103
_STOP_SECONDS = 30
_SECRETS_SECONDS = 60  # between looks for secrets in the append-only file
_REWRITING = re.compile(rb"aof_rewrite_(in_progress|scheduled):1")
_log = logging.getLogger("pentabus")


class Served(str):
    """The URL of the Redis to use."""

    _server: _Server | None

    def __new__(cls, url: str, server: _Server | None = None) -> Self:
        served = super().__new__(cls, url)
        served._server = server
        return served

    @property
    def is_intact(self) -> bool:
        return self._server is None or self._server.running()

    def ensure(self) -> bool:
        """Restart the embedded server at the same URL if it has died. Return whether it had."""
        if self._server and self.is_intact:
            self._server.drop_secrets_if_due()
        if self.is_intact or not (self._server and self._server.restart()):
            return False
        _log.warning("the embedded Redis had stopped, and was started again")
        return True


@contextmanager
def serve(settings: Settings, *, quiet: bool = False) -> Iterator[Served]:
    """Make sure that there is a Redis, and point `settings.redis.url` at it meanwhile."""
    configured = url = settings.redis.url
    server = _Server(settings.state_folder)
    if url == "memory" and os.environ.get("PENTABUS_SUPERVISED"):
        url = os.environ.get("PENTABUS_REDIS_URL", url)  # use the supervisor's in-memory Redis
    with ExitStack() as stack:
        if url == "memory":
            from pentabus.local.fake_redis import serve_in_memory

            served = Served(stack.enter_context(serve_in_memory()))
        elif url and url != server.url():
            served = Served(url)
        else:
            served = Served(stack.enter_context(server.use()), server)
            if not (served.startswith("unix:") or quiet or os.environ.get("PENTABUS_SUPERVISED")):
                _log.warning(NOT_DURABLE)
        settings.redis.url = str(served)
        try:
            yield served
        finally:
            settings.redis.url = configured


def require_redis(settings: Settings, promise: str) -> None:
    """Refuse a promise that outlasts the process, if fakeredis would stand in for Redis."""
    server = _Server(settings.state_folder)
    if settings.redis.url and settings.redis.url != server.url():
        return
    running = running_url(settings)
    if running and running.startswith("unix:"):
        return
    if not installed_server():
        raise SettingsError(
            f"{promise} needs Redis, or a restart would lose its jobs; {_INSTALL}, "
            "or set PENTABUS_REDIS_URL"
        )
    if running:
        raise SettingsError(
            f"{promise} needs Redis, but this folder's runs began before it was installed, "
            "and keep nothing on disk; wait until they have ended"
        )


def locate(settings: Settings) -> str:
    """Return the configured URL, else the folder's running server's, else compose's port."""
    if settings.redis.url:
        return settings.redis.url
    return running_url(settings) or f"redis://127.0.0.1:{_compose_port()}"


def running_url(settings: Settings) -> str | None:
    server = _Server(settings.state_folder)
    return server.url() if server.running() else None


def installed_server() -> str | None:
    return shutil.which("redis-server") or shutil.which("valkey-server")


def _compose_port() -> int:
    port = os.environ.get("PENTABUS_REDIS_PORT") or "6379"
    if not (port.isdecimal() and 0 < int(port) < 65536):
        raise SettingsError(f'PENTABUS_REDIS_PORT must be a port number, got "{port}"')
    return int(port)


class _Server:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._data = folder / "redis"
        self._users = folder / "redis.users"
        self._pid = folder / "redis.pid"
        self._url = folder / "redis.url"
        self._secrets_due = time.monotonic() + _SECRETS_SECONDS

    def url(self) -> str | None:
        try:
            return self._url.read_text().strip()
        except OSError:
            return None

    def running(self) -> bool:
        try:
            with self._pid.open() as file:
                return _is_held(file)
        except OSError:
            return False

    @contextmanager
    def use(self) -> Iterator[str]:
        from pentabus.shared.settings import make_ignored  # the reaper starts without pydantic

        owner = os.getpid()
        try:
            make_ignored(self._folder)
            self._data.mkdir(mode=0o700, exist_ok=True)
            users = self._users.open("a")
        except OSError as error:
            raise SettingsError(
                f"{self._folder} cannot be written: {error.strerror}; "
                "work in another folder, or set PENTABUS_REDIS_URL"
            ) from None
        with users, self._pid.open("a+") as pid:  # kept open, since the folder may be deleted
            fcntl.flock(users, fcntl.LOCK_SH)  # waits while the last user before us is stopping it
            try:
                if self.start():
                    _detach([sys.executable, "-Pm", "pentabus.local.embedded", str(self._folder)])
                yield self._url.read_text().strip()
            finally:
                if os.getpid() == owner:  # a forked child shares the lock, and must leave it alone
                    if _try_lock(users, fcntl.LOCK_EX):
                        self._stop(pid)
                    fcntl.flock(users, fcntl.LOCK_UN)  # such a child would keep it past the close

    def restart(self) -> bool:
        return self._data.is_dir() and self.start()

    def start(self) -> bool:
        """Start the server unless it runs. Return once it answers, and say whether we did."""
        from filelock import FileLock

        with FileLock(self._folder / "redis.lock", poll_interval=0.01):
            if self.running() and self.url():
                return False
            with self._pid.open("a+") as pid:
                _stop_process(pid)  # one whose starter was killed halfway
            program = installed_server()
            with self._pid.open("w") as pid, (self._data / "log").open("w") as log:
                fcntl.flock(pid, fcntl.LOCK_EX)
                url = self._run_redis(program, pid, log) if program else self._run_fake(pid, log)
            draft = self._data / "url"
            draft.touch(0o600)
            draft.write_text(url + "\n")
            draft.replace(self._url)
            return True

    def drop_secrets_if_due(self) -> None:
        if time.monotonic() > self._secrets_due:
            self._secrets_due = time.monotonic() + _SECRETS_SECONDS
            self._drop_secrets()

    def _drop_secrets(self) -> bool:
        """Start a rewrite if a job's secrets were set or deleted since the last. Say whether."""
        for log in self._data.glob("appendonlydir/*.incr.aof"):
            with (
                suppress(OSError, ValueError),  # it has been replaced, or is empty
                log.open("rb") as file,
                mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as commands,
            ):
                if commands.find(b"secrets") >= 0:
                    return bool(_ask(self._socket_path(), "BGREWRITEAOF"))
        return False

    def _shut_down(self) -> None:
        """Redis would take up to 0.1 s to notice a signal."""
        path, deadline = self._socket_path(), time.monotonic() + _STOP_SECONDS
        for _ in range(2):  # a rewrite that was already running may have copied them
            if self._drop_secrets():
                while time.monotonic() < deadline and _REWRITING.search(
                    _ask(path, "INFO persistence")
                ):
                    time.sleep(0.005)
        _ask(path, "SHUTDOWN")

    def reap(self) -> None:
        with suppress(FileNotFoundError), self._users.open() as users, self._pid.open() as pid:
            fcntl.flock(users, fcntl.LOCK_EX)
            self._stop(pid)

    def _run_redis(self, program: str, pid: IO[str], log: IO[str]) -> str:
        path = self._socket_path()
        path.parent.mkdir(mode=0o700, exist_ok=True)
        if path.parent.lstat().st_uid != os.getuid() and path.parent != self._data:
            raise BusError(f"{path.parent} belongs to another user, so it cannot hold our socket")
        options = ["--port", "0", "--unixsocket", str(path), "--unixsocketperm", "600"]
        options += ["--appendonly", "yes", "--appendfsync", "always", "--save", ""]
        options += ["--auto-aof-rewrite-min-size", "8mb"]  # each start reads the whole file
        process = _detach([program, *options], self._data, log, [pid.fileno()])
        print(process.pid, file=pid, flush=True)
        while not _ask(path, "PING").startswith(b"+PONG"):  # it is loading its file
            if process.poll() is not None:
                said = " ".join((self._data / "log").read_text(errors="replace").splitlines()[-3:])
                raise BusError(f"{program} did not start in {self._data}: {said}")
            time.sleep(0.005)
        return f"unix://{path}"

    def _run_fake(self, pid: IO[str], log: IO[str]) -> str:
        from pentabus.local.fake_redis import listen, new_password

        before = urlsplit(self.url() or "")  # the other users still have the dead server's URL
        password = before.password or new_password()
        listener, url = listen(before.port or 0, password)
        with listener:  # clients queue on it while the server is still importing
            command = [sys.executable, "-Pm", "pentabus.local.fake_redis", str(listener.fileno())]
            keep = [pid.fileno(), listener.fileno()]
            process = _detach(command, self._data, log, keep, PENTABUS_FALLBACK_PASSWORD=password)
        print(process.pid, file=pid, flush=True)
        return url

    def _socket_path(self) -> Path:
        path = self._data.resolve() / "socket"
        raw = os.fsencode(path)
        if len(raw) <= _LONGEST_SOCKET_PATH and quote(raw) == str(path):
            return path
        return Path(f"/tmp/pentabus-{os.getuid()}-{hashlib.sha256(raw).hexdigest()[:16]}/socket")

    def _stop(self, pid: IO[str]) -> None:
        # If the folder was deleted, what is there now is a new server's.
        if is_ours := os.fstat(pid.fileno()).st_nlink:
            self._url.unlink(missing_ok=True)
            if _is_held(pid):
                self._shut_down()
        _stop_process(pid)
        sockets = self._socket_path().parent
        if sockets != self._data.resolve() and (is_ours or not self._data.exists()):
            with suppress(OSError):
                sockets.rmdir()


def _stop_process(pid: IO[str]) -> None:
    deadline = time.monotonic() + _STOP_SECONDS
    _signal(pid, signal.SIGTERM)
    while _is_held(pid):
        if time.monotonic() > deadline:
            _signal(pid, signal.SIGKILL)
            return
        time.sleep(0.005)


def _signal(pid: IO[str], number: int) -> None:
    if _is_held(pid):
        with suppress(ProcessLookupError, ValueError):
            os.kill(int(os.pread(pid.fileno(), 20, 0)), number)


def _is_held(pid: IO[str]) -> bool:
    if is_free := _try_lock(pid, fcntl.LOCK_SH):
        fcntl.flock(pid, fcntl.LOCK_UN)
    return not is_free


def _try_lock(file: IO[str], mode: int) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _detach(
    command: list[str],
    folder: Path | None = None,
    log: IO[str] | int = subprocess.DEVNULL,
    keep: Sequence[int] = (),
    **environment: str,
) -> subprocess.Popen[bytes]:
    """Start a process that the terminal's Ctrl-C does not reach, and that may outlive us."""
    process = subprocess.Popen(
        command,
        cwd=folder,
        env=os.environ | environment,
        stdin=subprocess.DEVNULL,
        stdout=log,
        stderr=log,
        pass_fds=keep,
        start_new_session=True,
    )
    threading.Thread(target=process.wait, daemon=True).start()  # leave no zombie
    return process


def _ask(path: Path, command: str) -> bytes:
    """Return the start of the server's reply, or nothing if it does not answer."""
    with socket.socket(socket.AF_UNIX) as connection, suppress(OSError):
        connection.settimeout(1)
        connection.connect(str(path))
        connection.sendall(f"{command}\r\n".encode())
        return connection.recv(4096)
    return b""


if __name__ == "__main__":
    _Server(Path(sys.argv[1])).reap()
