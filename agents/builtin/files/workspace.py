"""The file tools' only way to the disk: paths kept in the workspace, whole and locked writes."""

import os
import re
import shutil
import stat
import sys
import sysconfig
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pentabus.agents.builtin.files.decoding import decode
from pentabus.agents.toolbox import Context
from pentabus.agents.toolbox.imports import defines_tools
from pentabus.shared.errors import ToolError, suggest
from pentabus.shared.limits import MIB
from pentabus.shared.values import shorten

MAX_FILE_BYTES = 64 * MIB

_PYTHON = re.compile(r".*\.(pyc?|so|pth)|entry_points\.txt", re.IGNORECASE | re.DOTALL)


class Workspace:
    def __init__(self, ctx: Context) -> None:
        settings = self._settings = ctx.settings
        self.limits = settings.limits
        self.root = _real(ctx.workspace)
        if not self.root.is_relative_to(settings.workspace):
            raise ToolError("the job's workspace is a link that leads out of the configured one")
        names = (".env", ".pentabus", "pentabus.yaml", "pentabus.yml", settings.file or ".env")
        self._private = [_real(settings.folder / name) for name in names]

    def locate(self, path: str, *, writing: bool = False) -> Path:
        """Return where a path really leads, or refuse it."""
        if "\0" in path or len(path) > 4096:
            raise ToolError(f"{shorten(path, 80)!r} is not a valid path")
        real = _real(self.root / path)
        if not real.is_relative_to(self.root):
            raise ToolError(f'"{path}" is outside the workspace; give a path inside it')
        if self.is_private(real):
            raise ToolError(f'"{path}" holds settings or state, which tools may not touch')
        if writing and self.is_code(real):
            raise ToolError(f'"{path}" holds code that would be run, which tools may not change')
        return real

    def is_private(self, real: Path) -> bool:
        parts = {part.lower() for part in real.relative_to(self._settings.workspace).parts}
        return bool(parts & {".pentabus", ".env"}) or any(_under(real, p) for p in self._private)

    def is_code(self, real: Path) -> bool:
        settings = self._settings
        places = ["tools", sysconfig.get_path("purelib"), sysconfig.get_path("scripts")]
        places += [str(agent.prompt) for agent in settings.agents.values() if agent.prompt]
        if any(_under(real, _real(settings.folder / place)) for place in places):
            return True
        if _PYTHON.fullmatch(real.name):
            # Naming any code puts the folder on Python's path, where a library may try any name.
            folder = _real(settings.folder)
            shared = _under(folder, settings.workspace) and _under(real, folder)
            if (shared and set(settings.code()) - {"bash"}) or _is_imported(real):
                return True
        in_git = ".git" in map(str.lower, real.relative_to(settings.workspace).parts)
        return in_git or defines_tools(settings, real)

    def name(self, real: Path) -> str:
        """Return the path as a plan would give it."""
        return os.fsencode(real.relative_to(self.root)).decode(errors="replace")

    def file(self, path: str, most: int = MAX_FILE_BYTES) -> Path:
        """Return a file that may be read, and is small enough."""
        real = self.locate(path)
        with self.explained(path, real):
            status = real.stat()
        if not stat.S_ISREG(status.st_mode):
            raise ToolError(f'"{path}" is not a file' + "; list it with ls" * real.is_dir())
        if status.st_size > most:
            raise ToolError(f'"{path}" has {status.st_size:,} bytes: the limit is {most:,}')
        return real

    def read(self, path: str, *, exact: bool = False) -> str:
        """Return a file's text; if `exact`, UTF-8 only, with its line endings and byte-order mark.

        Writes are whole, so it takes no lock.
        """
        real = self.file(path)
        with self.explained(path, real):
            data = real.read_bytes()
        with suppress(UnicodeDecodeError, ToolError):
            if not exact:
                return decode(data)
            if b"\0" not in data:  # UTF-16 with no mark would pass for UTF-8
                return data.decode()
        raise ToolError(f'"{path}" is not UTF-8 text; save it as UTF-8')

    @contextmanager
    def locked(self, path: str) -> Iterator[Path]:
        """Hold a file against every other tool on this host that would write it."""
        import hashlib

        from filelock import FileLock

        real = self.locate(path, writing=True)
        with self.explained(path, real):
            if real == self.root or path.endswith("/") or (real.exists() and not real.is_file()):
                raise ToolError(f'"{path}" is not a file; give a file\'s name')
            real.parent.mkdir(parents=True, exist_ok=True)
            digest = hashlib.sha256(os.fsencode(real.name.lower())).hexdigest()[:16]
            lock = real.with_name(f".pentabus-{digest}.lock")
            with FileLock(lock):
                try:
                    yield real
                finally:
                    lock.unlink(missing_ok=True)  # a waiter sees that, and locks a new one

    @contextmanager
    def explained(self, path: str, real: Path) -> Iterator[None]:
        """Word the system's errors with the plan's path, not the host's."""
        try:
            yield
        except FileNotFoundError:
            beside = real.parent.iterdir() if real != self.root and real.parent.is_dir() else ()
            known = (
                self.name(p)
                for p in beside
                if not p.name.startswith(".") and not self.is_private(p)
            )
            raise ToolError(f'there is no "{path}"{suggest(self.name(real), known)}') from None
        except OSError as error:
            raise ToolError(f'"{shorten(path, 200)}": {error.strerror}') from None


def replace(real: Path, text: str) -> int:
    """Write a locked file, and return its size. It keeps its line endings and byte-order mark."""
    if real.exists():
        with real.open("rb") as file:
            first = file.readline(MIB)
        if first.endswith(b"\n") or b"\r" in first:
            ending = "\r\n" if first.endswith(b"\r\n") else "\n" if first.endswith(b"\n") else "\r"
            text = text.replace("\r\n", "\n").replace("\n", ending)
        if first.startswith("\ufeff".encode()):
            text = "\ufeff" + text.removeprefix("\ufeff")
    return swap(real, text.encode())


def swap(real: Path, data: bytes) -> int:
    """Put data in a locked file's place, whole or not at all, with the file's permissions."""
    draft = real.with_name(f".pentabus-{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as out:
            if real.exists():
                shutil.copymode(real, draft)
            out.write(data)
            out.flush()
            os.fsync(out.fileno())
        draft.replace(real)
    finally:
        draft.unlink(missing_ok=True)
    return len(data)


def _is_imported(real: Path) -> bool:
    files = (
        str(getattr(module, "__dict__", {}).get("__file__")) for module in [*sys.modules.values()]
    )
    return any(_under(real, _real(Path(f))) for f in files if f.lower().endswith(real.name.lower()))


def _real(path: Path) -> Path:
    """Follow links. A loop of them stops realpath half way, which could hide a later link."""
    real = os.path.realpath(path)
    if os.path.realpath(real) != real:
        raise ToolError(f'"{path.name}" lies behind a loop of links')
    return Path(real)


def _under(path: Path, folder: Path) -> bool:
    """Compare without letter case, as some file systems do."""
    return f"{path}/".lower().startswith(f"{folder}/".lower())
