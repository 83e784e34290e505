"""The bubblewrap sandbox of `bash`. It starts empty, and shows only what is listed here."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

from pentabus.agents.builtin.files.workspace import Workspace
from pentabus.agents.toolbox.imports import code_paths
from pentabus.shared.errors import ToolError
from pentabus.shared.settings import Settings

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store")
_ETC = (
    *("alternatives", "ld.so.cache", "localtime", "passwd", "group", "os-release", "hosts"),
    *("resolv.conf", "nsswitch.conf", "ssl/certs", "ssl/openssl.cnf", "pki/ca-trust"),
)
# No --new-session: the call has no terminal, and must stay in the group that is killed.
_APART = ("--unshare-all", "--cap-drop", "ALL", "--die-with-parent")
_OWN = ("--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--setenv", "HOME", "/tmp")


@cache
def bubblewrap() -> str | None:
    """Return the program, if it works here. Nothing in a workspace can change the answer."""
    if program := shutil.which("bwrap"):
        trial = [program, *_APART, "--ro-bind", "/", "/", *_OWN, "/bin/sh", "-c", ":"]
        if subprocess.run(trial, capture_output=True, cwd="/").returncode == 0:
            return program
    return None


def around(
    workspace: Workspace, settings: Settings, stack: ExitStack
) -> tuple[list[str], list[int]]:
    """Return the words that go before a command, and the descriptors that they name."""
    root, options = workspace.root, settings.toolbox.bash
    words = [str(bubblewrap()), *_APART, *["--share-net"] * options.network, *_OWN]
    named = [Path(sys.prefix), Path(sys.base_prefix), *options.read]
    links = {Path(os.path.normpath(settings.folder / p.expanduser())) for p in named}
    readable = {path.resolve() for path in links} - {root, Path("/")}
    outside = {path for path in readable if not path.is_relative_to(root)}
    for path in (*map(Path, _SYSTEM), *(Path("/etc", name) for name in _ETC), *sorted(outside)):
        words += ["--ro-bind-try", str(path), str(path)]
    shown = (root, *outside, *map(Path, _SYSTEM))
    for link in links:  # as PATH and scripts spell it
        if link.resolve() != link and not any(map(link.is_relative_to, shown)):
            words += ["--symlink", str(link.resolve()), str(link)]

    if settings.folder.resolve().is_relative_to(root):
        with suppress(OSError):  # only what exists can be protected, and the next start reads these
            (settings.folder / "tools").mkdir()
        with suppress(OSError):
            (settings.folder / ".env").touch(0o600, exist_ok=False)
    hidden, frozen = set(_secrets(settings)), readable - outside
    code = [settings.folder / path for path in (Path("tools"), *code_paths(settings))]
    for real in (Path(os.path.realpath(path)) for path in (*code, *_special(root, frozen))):
        if real.is_relative_to(root):
            (hidden if workspace.is_private(real) else frozen).add(real)
    hidden = {path for path in hidden if any(map(path.is_relative_to, shown))}
    hidden = {path for path in hidden if path.exists() and hidden.isdisjoint(path.parents)}
    # A mount cannot be renamed, so nothing that is protected can be moved away with its folder.
    pinned = {p for path in hidden | frozen for p in path.parents if p.is_relative_to(root)}
    opened = []
    for path in sorted(filter(Path.exists, {root} | pinned | frozen)):
        opened.append(_open(path, stack))
        bind = "--bind-fd" if frozen.isdisjoint((path, *path.parents)) else "--ro-bind-fd"
        words += [bind, str(opened[-1]), str(path)]
    for path in hidden:
        if path.is_dir():
            words += ["--tmpfs", str(path), "--remount-ro", str(path)]
        else:
            words += ["--dev-bind", os.devnull, str(path)]
    return [*words, "--remount-ro", "/", "--chdir", str(root), "--"], opened


def _secrets(settings: Settings) -> Iterator[Path]:
    """What stays hidden wherever it is, even in a folder that is shown."""
    url = urlsplit(settings.redis.url or "")
    socket = unquote(url.path) if url.scheme == "unix" else None
    names = (".env", ".pentabus", "pentabus.yaml", "pentabus.yml", settings.file, socket)
    return ((settings.folder / name).resolve() for name in names if name)


def _special(root: Path, frozen: set[Path]) -> list[Path]:
    """Find what the file tools refuse by its name, at any depth."""
    paths, skipped = [], set(map(str, frozen))
    for folder, folders, files in os.walk(root):
        found = [n for n in folders + files if n.lower() in (".env", ".pentabus", ".git")]
        paths += [Path(folder, name) for name in found]
        folders[:] = [n for n in folders if n not in found and f"{folder}/{n}" not in skipped]
    return paths


def _open(path: Path, stack: ExitStack) -> int:
    """Hold on to a path, so that a command running beside this one cannot swap in a link."""
    descriptor = os.open(path, os.O_PATH)
    stack.callback(os.close, descriptor)
    if Path(f"/proc/self/fd/{descriptor}").readlink() != path:
        raise ToolError(f'"{path.name}" was moved while the sandbox was being built; try again')
    return descriptor
