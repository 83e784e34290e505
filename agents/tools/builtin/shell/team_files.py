"""Mount the team's files, read-only, among those of a user who has a folder of their own."""

import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from pentabus.agents.tools.builtin.files.workspace import Workspace
from pentabus.shared.errors import ToolError
from pentabus.shared.own_files import is_placeholder

_MOST_MOUNTS = 2000  # bubblewrap takes 9,000 arguments


def mounts(workspace: Workspace, own: Path, hidden: set[Path]) -> list[str]:
    """Return bwrap's arguments. They follow the one that mounts `own` as the workspace."""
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
