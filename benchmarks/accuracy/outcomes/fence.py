"""Keep a run on this machine, and a model's code in its folder. It stops accidents, not attacks."""

import os
import socket
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

_LOOPBACK = "127.0.0.1"
_LOOK_UPS = ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr")
_PROGRAMS = ("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.fork", "os.kill")
_CHANGES = {"os.remove": 1, "os.rmdir": 1, "os.mkdir": 1, "os.chmod": 1, "os.truncate": 1}
_CHANGES |= {"os.rename": 2, "os.link": 2, "os.symlink": 2}  # how many arguments are paths


def offline(port: int | None) -> Callable[[str, tuple[Any, ...]], None]:
    """An audit hook: no name resolves, and only this port on loopback (or any) can be reached."""

    def hook(event: str, args: tuple[Any, ...]) -> None:
        if event in _LOOK_UPS and args[0] not in (_LOOPBACK, _LOOPBACK.encode()):
            raise socket.gaierror(socket.EAI_NONAME, "the benchmark has no network")
        if event in ("socket.connect", "socket.sendto") and isinstance(args[1], tuple):
            host, wanted = args[1][:2]
            if host != _LOOPBACK or port not in (None, wanted):
                raise ConnectionRefusedError("the benchmark has no network")

    return hook


def confine(folder: Path, log: Path, used: Callable[[str], None]) -> None:
    """From now on start no program and write only in the folder. `used` hears of each read."""
    sys.dont_write_bytecode = True

    def hook(event: str, args: tuple[Any, ...]) -> None:
        if event in _PROGRAMS:
            raise PermissionError("the benchmark runs no other program")
        if event not in _CHANGES and event != "open":
            return
        writing = event != "open" or args[2] & (os.O_WRONLY | os.O_RDWR)
        for given in args[: _CHANGES.get(event, 1)]:
            if not isinstance(given, int):
                path = Path(os.fsdecode(given)).resolve()
                if path.is_relative_to(folder):
                    if not writing:
                        used(str(path.relative_to(folder)))
                elif writing and path != log:
                    raise PermissionError(f"{given} is outside the working folder")

    sys.addaudithook(hook)
