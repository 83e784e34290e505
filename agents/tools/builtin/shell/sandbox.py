"""Build the bubblewrap sandbox for `bash`. A command sees only the paths that are mounted here."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import cache
from itertools import islice
from pathlib import Path
from urllib.parse import unquote, urlsplit

from pentabus.agents.tools.builtin.files.workspace import Workspace
from pentabus.agents.tools.builtin.shell import placeholders
from pentabus.agents.tools.toolbox.imports import code_paths
from pentabus.shared.errors import ToolError
from pentabus.shared.own_files import is_placeholder
from pentabus.shared.settings import Settings

_MOST_MOUNTS = 2000  # of the team's files; bubblewrap takes 9,000 arguments
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store")
_ETC = (
    *("alternatives", "ld.so.cache", "localtime", "passwd", "group", "os-release", "hosts"),
    *("resolv.conf", "nsswitch.conf", "ssl/certs", "ssl/openssl.cnf", "pki/ca-trust"),
)
# No --new-session: the call has no terminal, and must stay in the process group that is killed.
_ISOLATION = ("--unshare-all", "--cap-drop", "ALL", "--die-with-parent")
_FRESH_MOUNTS = ("--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--setenv", "HOME", "/tmp")


@cache
def bubblewrap() -> str | None:
    """Return bwrap's path, if it works here. Nothing in a workspace can change the answer."""
    if program := shutil.which("bwrap"):
        trial = [program, *_ISOLATION, "--ro-bind", "/", "/", *_FRESH_MOUNTS, "/bin/sh", "-c", ":"]
        if subprocess.run(trial, capture_output=True, cwd="/").returncode == 0:
            return program
    return None


def active_environment() -> Path | None:
    """Return the user's own Python environment, if one was active when Pentabus started."""
    named = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")
    return Path(named) if named and Path(named, "bin/python").exists() else None


def prefix(
    workspace: Workspace, settings: Settings, stack: ExitStack
) -> tuple[list[str], list[int]]:
    """Return the bwrap arguments to put before a command, and the file descriptors they name."""
    root, options = workspace.root, settings.toolbox.bash
    args = [str(bubblewrap()), *_ISOLATION, *["--share-net"] * options.network, *_FRESH_MOUNTS]
    named = [Path(sys.prefix), Path(sys.base_prefix), *options.read]
    if active := active_environment():
        named += active, (active / "bin/python").resolve().parents[1]
    links = {Path(os.path.normpath(settings.folder / p.expanduser())) for p in named}
    readable = {path.resolve() for path in links} - {root, Path("/")}
    outside = {path for path in readable if not path.is_relative_to(root)}
    for path in (*map(Path, _SYSTEM), *(Path("/etc", name) for name in _ETC), *sorted(outside)):
        args += ["--ro-bind-try", str(path), str(path)]
    mounted = (root, *outside, *map(Path, _SYSTEM))
    for link in links:  # PATH and scripts may use the unresolved path
        if link.resolve() != link and not any(map(link.is_relative_to, mounted)):
            args += ["--symlink", str(link.resolve()), str(link)]

    if not workspace.own and settings.folder.resolve().is_relative_to(root):
        stack.enter_context(placeholders.held(settings))
    hidden, read_only = {*workspace.private, *_redis_socket(settings)}, readable - outside
    code = [settings.folder / path for path in (Path("tools"), *code_paths(settings))]
    for real in (Path(os.path.realpath(path)) for path in (*code, *_protected(root, read_only))):
        if real.is_relative_to(root):
            (hidden if workspace.is_private(real) else read_only).add(real)
    hidden = {path for path in hidden if any(map(path.is_relative_to, mounted))}
    hidden = {path for path in hidden if path.exists() and hidden.isdisjoint(path.parents)}
    fds = []
    if own := workspace.own:
        args += ["--bind", str(own), str(root), *_team_mounts(workspace, own, hidden)]
        hidden = {path for path in hidden if not path.is_relative_to(root)}
    else:
        # A mount cannot be renamed, so nothing that is protected can be moved with its folder.
        pinned = {p for path in hidden | read_only for p in path.parents if p.is_relative_to(root)}
        for path in sorted(filter(Path.exists, {root} | pinned | read_only)):
            fds.append(_open(path, stack))
            bind = "--bind-fd" if read_only.isdisjoint((path, *path.parents)) else "--ro-bind-fd"
            args += [bind, str(fds[-1]), str(path)]
    for path in hidden:
        if path.is_dir():
            args += ["--tmpfs", str(path), "--remount-ro", str(path)]
        else:
            args += ["--dev-bind", os.devnull, str(path)]
    return [*args, "--remount-ro", "/", "--chdir", str(root), "--"], fds


def _redis_socket(settings: Settings) -> list[Path]:
    url = urlsplit(settings.redis.url or "")
    return [(settings.folder / unquote(url.path)).resolve()] if url.scheme == "unix" else []


def _protected(root: Path, read_only: set[Path]) -> list[Path]:
    """Find every .env, .pentabus and .git at any depth, as the file tools protect those too."""
    paths, skipped = [], set(map(str, read_only))
    for folder, folders, files in os.walk(root):
        found = [n for n in folders + files if n.lower() in (".env", ".pentabus", ".git")]
        paths += [Path(folder, name) for name in found]
        folders[:] = [n for n in folders if n not in found and f"{folder}/{n}" not in skipped]
    return paths


def _open(path: Path, stack: ExitStack) -> int:
    """Open a path, so that a concurrent command cannot swap it for a link before it is mounted."""
    descriptor = os.open(path, os.O_PATH)
    stack.callback(os.close, descriptor)
    if Path(f"/proc/self/fd/{descriptor}").readlink() != path:
        raise ToolError(f'"{path.name}" was moved while the sandbox was being built; try again')
    return descriptor


def _team_mounts(workspace: Workspace, own: Path, hidden: set[Path]) -> list[str]:
    """Show the team's files, read-only, among a user's. `own` is mounted as the workspace."""
    root, holders = workspace.root, {folder for path in hidden for folder in path.parents}

    def inside(folder: Path) -> Iterator[list[str]]:
        for point in (own / folder.relative_to(root)).iterdir():
            if is_placeholder(point) and not (folder / point.name).is_file():
                point.unlink(missing_ok=True)
        for entry in workspace.entries(folder):
            shown = Path(entry.path)
            if shown.is_relative_to(own) or shown in hidden:
                continue
            with suppress(ToolError):  # no tool may read it
                real, point = workspace.locate(entry.path), own / shown.relative_to(root)
                if entry.is_dir(follow_symlinks=False):
                    point.mkdir(exist_ok=True)
                    if shown in holders or _has_files(point):
                        yield from inside(shown)
                        continue
                elif real.is_file() and not point.is_dir():
                    with suppress(FileExistsError):
                        point.touch(0, exist_ok=False)
                else:
                    continue
                yield ["--ro-bind-try", str(real), str(shown)]

    found = list(islice(inside(root), _MOST_MOUNTS + 1))
    if len(found) > _MOST_MOUNTS:
        raise ToolError(f"bash can show {_MOST_MOUNTS:,} of the team's files; put them in folders")
    return [argument for mount in found for argument in mount]


def _has_files(folder: Path) -> bool:
    files = (Path(inner, name) for inner, _, names in os.walk(folder) for name in names)
    return not all(map(is_placeholder, files))
