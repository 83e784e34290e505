"""File access for tools: paths are confined to the workspace, and writes are locked and atomic.

A served user's job has two layers. It reads the team's files in `root`, and writes only to `own`.
"""

import codecs
import hashlib
import io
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

from pentabus.agents.tools.builtin.files.decoding import decode, encoding_of
from pentabus.agents.tools.toolbox import Context
from pentabus.agents.tools.toolbox.imports import defines_tools
from pentabus.shared.errors import ToolError, suggest
from pentabus.shared.limits import MIB
from pentabus.shared.own_files import OWN_FOLDERS, is_placeholder, own_folder
from pentabus.shared.plumbing.media import media_type
from pentabus.shared.settings import Settings
from pentabus.shared.values import shorten

MAX_FILE_BYTES = 64 * MIB

_ARCHIVES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b", b"PAR1\x15")
_WORKBOOK = re.compile(r"\.(xls[xmb]?|ods|parquet)$", re.IGNORECASE)
_PYTHON = re.compile(r".*\.(pyc?|so|pth)|entry_points\.txt", re.IGNORECASE | re.DOTALL)


class Workspace:
    def __init__(self, ctx: Context) -> None:
        settings = self._settings = ctx.settings
        self.limits = settings.limits
        self.root = _real(folder := ctx.workspace)
        self.own: Path | None = None
        is_a_users = folder.parent == settings.workspace / OWN_FOLDERS
        if is_a_users and ctx.user and folder == settings.workspace / own_folder(ctx.user):
            self.root, self.own = settings.workspace, self.root
        if not self.root.is_relative_to(settings.workspace):
            raise ToolError("the job's workspace is a link that leads out of the configured one")
        self.private = [_real(settings.folder / name) for name in _private_names(settings)]

    def locate(self, path: str, *, writing: bool = False) -> Path:
        """Resolve a path's links, and refuse it if it is outside the workspace or protected."""
        if "\0" in path or len(path) > 4096:
            raise ToolError(f"{shorten(path, 80)!r} is not a valid path")
        real = self._in_root(_real(self.root / path))
        if not real.is_relative_to(self.root):
            like = f', such as "{name}"' if (name := Path(path).name) not in ("", "..") else ""
            raise ToolError(f'"{path}" is outside the workspace; give a path inside it{like}')
        if self.is_private(real):
            raise ToolError(f'"{path}" holds settings or state, which tools may not touch')
        if writing and self.is_code(real):
            raise ToolError(f'"{path}" holds code that would be run, which tools may not change')
        if not self.own:
            return real
        with self.tool_errors(path, real):
            return self._choose_layer(path, real, self.own, writing)

    def _choose_layer(self, path: str, real: Path, own: Path, writing: bool) -> Path:
        mine = _real(own / real.relative_to(self.root))
        if not mine.is_relative_to(own):
            raise ToolError(f'"{path}" is a link that leads out of your files')
        if is_placeholder(mine):
            if not real.is_file():  # the team's file has gone
                mine.unlink(missing_ok=True)
        elif mine.is_file():
            return mine
        if writing and real.is_file():
            raise ToolError(
                f'"{path}" is the team\'s file, which you can read but not change; '
                "write to another path"
            )
        return real if real.exists() else mine

    def entries(self, folder: Path) -> list[os.DirEntry[str]]:
        """List a folder by name. A user's own file stands in for the team's of that name."""
        found = {entry.name: entry for entry in os.scandir(folder)}
        if self.own and not folder.is_relative_to(self.own):
            mine = _real(self.own / folder.relative_to(self.root))
            for entry in (
                os.scandir(mine) if mine.is_relative_to(self.own) and mine.is_dir() else ()
            ):
                is_covered = entry.is_dir(follow_symlinks=False) or is_placeholder(Path(entry))
                if not (is_covered and entry.name in found):
                    found[entry.name] = entry
        return [e for _, e in sorted(found.items()) if not (self.own and is_placeholder(Path(e)))]

    def _in_root(self, real: Path) -> Path:
        """Return the place where the job sees a file of either layer."""
        if self.own and real.is_relative_to(self.own):
            return self.root / real.relative_to(self.own)
        return real

    def is_private(self, real: Path) -> bool:
        real = self._in_root(real)
        parts = {part.lower() for part in real.relative_to(self._settings.workspace).parts}
        return bool(parts & {".pentabus", ".env"}) or any(_is_in(real, p) for p in self.private)

    def is_code(self, real: Path) -> bool:
        settings = self._settings
        places = ["tools", sysconfig.get_path("purelib"), sysconfig.get_path("scripts")]
        places += [str(agent.prompt) for agent in settings.agents.values() if agent.prompt]
        if any(_is_in(real, _real(settings.folder / place)) for place in places):
            return True
        if _PYTHON.fullmatch(real.name):
            # If the settings name code, their folder is on sys.path, so any module may be imported.
            folder = _real(settings.folder)
            shared = _is_in(folder, settings.workspace) and _is_in(real, folder)
            if (shared and set(settings.code()) - {"bash"}) or _is_imported(real):
                return True
        in_git = ".git" in map(str.lower, real.relative_to(settings.workspace).parts)
        return in_git or defines_tools(settings, real)

    def name(self, real: Path) -> str:
        """Return the path relative to the workspace, as a plan would write it."""
        return os.fsencode(self._in_root(real).relative_to(self.root)).decode(errors="replace")

    def file(self, path: str, max_bytes: int = MAX_FILE_BYTES) -> Path:
        """Resolve the path of a readable regular file of at most `max_bytes`."""
        real = self.locate(path)
        with self.tool_errors(path, real):
            status = real.stat()
        if not stat.S_ISREG(status.st_mode):
            raise ToolError(f'"{path}" is not a file' + "; list it with ls" * real.is_dir())
        if status.st_size > max_bytes:
            raise ToolError(f'"{path}" has {status.st_size:,} bytes: the limit is {max_bytes:,}')
        return real

    def read_bytes(self, path: str) -> bytes:
        real = self.file(path)
        with self.tool_errors(path, real):
            return real.read_bytes()

    def read(self, path: str, encoding: str | None = None) -> str:
        """Return a file's text. Its last line names an encoding that had to be guessed.

        Writes are atomic, so reading needs no lock.
        """
        data = self._text_bytes(path)
        try:
            name, note = encoding_of(io.BytesIO(data), encoding)
            text = decode(data, name)
        except ToolError as error:
            raise ToolError(f'"{path}": {error}') from None
        if not note or data.startswith((codecs.BOM_LE, codecs.BOM_BE)):
            return text
        return text.removesuffix("\n") + f"\n[{note}]"

    def read_exactly(self, path: str) -> str:
        """Return a UTF-8 file's text, with its line endings and byte-order mark."""
        data = self._text_bytes(path)
        with suppress(UnicodeDecodeError):
            if b"\0" not in data:  # UTF-16 with no byte-order mark would pass for UTF-8
                return data.decode()
        raise ToolError(f'"{path}" is not UTF-8 text; save it as UTF-8')

    def _text_bytes(self, path: str) -> bytes:
        data = self.read_bytes(path)
        if kind := media_type(data):
            raise ToolError(f'"{path}" is {kind}, not text; only read_file can show it')
        if data.startswith(_ARCHIVES):
            what = "a workbook; use query" if _WORKBOOK.search(path) else "packed, and not text"
            raise ToolError(f'"{path}" is {what}')
        return data

    @contextmanager
    def locked(self, path: str) -> Iterator[Path]:
        """Lock a file against writes by every other tool on this host."""
        from filelock import FileLock

        real = self.locate(path, writing=True)
        with self.tool_errors(path, real):
            is_folder = real in (self.root, self.own) or path.endswith("/")
            if is_folder or (real.exists() and not real.is_file()):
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
    def tool_errors(self, path: str, real: Path) -> Iterator[None]:
        """Turn an OSError into a ToolError that names the plan's path, not the host's."""
        try:
            yield
        except FileNotFoundError:
            siblings: list[Path] = []
            with suppress(ToolError, OSError):
                siblings += map(Path, self.entries(self.locate(str(self._in_root(real).parent))))
            known = (self.name(p) for p in siblings if p.name[0] != "." and not self.is_private(p))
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
    return write_atomically(real, text.encode())


def write_atomically(real: Path, data: bytes) -> int:
    """Replace a locked file's contents, keeping its permissions."""
    temporary = real.with_name(f".pentabus-{uuid.uuid4().hex}.tmp")
    try:
        with temporary.open("xb") as out:
            if real.exists():
                shutil.copymode(real, temporary)
            out.write(data)
            out.flush()
            os.fsync(out.fileno())
        temporary.replace(real)
    finally:
        temporary.unlink(missing_ok=True)
    return len(data)


def _private_names(settings: Settings) -> Iterator[str | Path]:
    """The settings, and the stores that hold every job's data, from the settings' folder."""
    yield from (".env", ".pentabus", "pentabus.yaml", "pentabus.yml", settings.file or ".env")
    if database := re.match(r"sqlite[^:]*:///([^?]+)", settings.memory.url or ""):
        yield from (database[1] + end for end in ("", "-wal", "-shm", "-journal", ".lock"))
    if (outputs := (settings.outputs.url or "").removeprefix("file://")) and "://" not in outputs:
        yield Path(outputs, f"{settings.redis.namespace}.outputs")


def _is_imported(real: Path) -> bool:
    files = (
        str(getattr(module, "__dict__", {}).get("__file__")) for module in [*sys.modules.values()]
    )
    return any(_is_in(real, _real(Path(f))) for f in files if f.lower().endswith(real.name.lower()))


def _real(path: Path) -> Path:
    """Resolve links. A loop of them stops realpath half way, which could hide a later link."""
    real = os.path.realpath(path)
    if os.path.realpath(real) != real:
        raise ToolError(f'"{path.name}" lies behind a loop of links')
    return Path(real)


def _is_in(path: Path, folder: Path) -> bool:
    """Say whether `path` is in `folder`, ignoring letter case as some file systems do."""
    return f"{path}/".lower().startswith(f"{folder}/".lower())
