"""The `find` and `grep` tools: search the workspace by file name and by content."""

import asyncio
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path
from typing import NotRequired

from typing_extensions import TypedDict

from pentabus.agents.tools.builtin.files.workspace import MAX_FILE_BYTES, Workspace
from pentabus.agents.tools.toolbox import Context, tool
from pentabus.shared.errors import ToolError
from pentabus.shared.limits import MIB
from pentabus.shared.plumbing import confined
from pentabus.shared.values import dump, shorten

MAX_FOUND = 1000
MAX_MATCHES = 200
MAX_VISITED = 200_000

_SKIPPED_FOLDERS = re.compile(r"\.(git|hg|svn|venv|tox|\w+_cache)|node_modules|__pycache__")
_BATCH_BYTES = 2 * MIB  # each batch of this size may take `limits.expression_seconds`


class Found(TypedDict):
    files: list[str]
    cut: NotRequired[str]


class Match(TypedDict):
    path: str
    line: int
    text: str


class Matches(TypedDict):
    matches: list[Match]
    cut: NotRequired[str]


@tool(read_only=True)
def find(pattern: str, path: str = ".", *, ctx: Context) -> Found:
    """Find files in all subfolders by a pattern such as *.py."""
    workspace = Workspace(ctx)
    names = [name for name, _ in islice(walk(workspace, path, pattern), MAX_FOUND + 1)]
    if len(names) > MAX_FOUND:
        return {"files": names[:-1], "cut": f"the first {MAX_FOUND:,}; narrow the pattern or path"}
    return {"files": names}


@tool(read_only=True)
async def grep(pattern: str, path: str = ".", glob: str = "*", *, ctx: Context) -> Matches:
    """Find the lines that match a regular expression, in a file or all files of a folder."""
    matches: list[Match] = []
    too_large: list[str] = []
    unsure: list[str] = []
    files, limits = walk(Workspace(ctx), path, glob), ctx.settings.limits
    while len(matches) <= MAX_MATCHES:
        batch, size = await asyncio.to_thread(_next_batch, files, too_large)
        seconds = limits.expression_seconds * max(1, size // _BATCH_BYTES)
        # Only a process can be stopped in the middle of a runaway pattern.
        found, doubts = await confined.call(
            "pentabus.agents.tools.builtin.files.matching:search",
            pattern,
            dump({"files": batch, "most": MAX_MATCHES + 1 - len(matches)}),
            limits.model_copy(update={"expression_seconds": seconds}),
            "the pattern",
        )
        matches, unsure = matches + found, unsure + doubts
        if not batch:
            break
    for match in matches:
        if len(text := ctx.secrets.text(match["text"])) > 300:
            match["text"] = f"{text[:300]} [cut: the line goes on]"
    cuts = [f"the first {MAX_MATCHES}; narrow the pattern or path"] * (len(matches) > MAX_MATCHES)
    if too_large:
        cuts.append(f"not searched, over {MAX_FILE_BYTES:,} bytes: {shorten(dump(too_large), 300)}")
    if unsure:
        cuts.append(f"only ASCII searched, for an unknown encoding: {shorten(dump(unsure), 300)}")
    result: Matches = {"matches": matches[:MAX_MATCHES]}
    return {**result, "cut": ". ".join(cuts)} if cuts else result


def _next_batch(
    files: Iterator[tuple[str, Path]], too_large: list[str]
) -> tuple[list[tuple[str, str]], int]:
    """Take about _BATCH_BYTES of files. Paths are hex-encoded, as they may not be valid UTF-8."""
    batch, total = [], 0
    for name, real in files:
        try:
            size = real.stat().st_size
        except FileNotFoundError:
            continue
        if size > MAX_FILE_BYTES:
            too_large.append(name)
            continue
        batch.append((name, os.fsencode(real).hex()))
        if (total := total + size + 50_000) > _BATCH_BYTES:  # finding its encoding takes time too
            break
    return batch, total


def walk(workspace: Workspace, path: str, *patterns: str) -> Iterator[tuple[str, Path]]:
    """Yield the name and the resolved path of each readable file that matches, in sorted order."""
    top = workspace.locate(path)
    if top == workspace.root and not top.exists():  # a job's folder is made by its first write
        return
    if not top.is_dir():
        yield workspace.name(top), workspace.file(path)
        return
    globs, visited = {pattern.lower().removeprefix("./") for pattern in patterns}, 0
    by_path = any("/" in glob for glob in globs)
    globs |= {glob.replace("**/", "") for glob in globs}  # ** can stand for no folder at all
    waiting = [(top, "")]
    while waiting:
        (folder, inner), entries, folders = waiting.pop(), [], []
        with suppress(OSError):
            entries = workspace.entries(folder)
        if (visited := visited + len(entries)) > MAX_VISITED:
            raise ToolError(f'"{path}" holds over {MAX_VISITED:,} entries; give a folder inside it')
        for entry in entries:
            name = entry.name
            if entry.is_dir(follow_symlinks=False):
                if not (_SKIPPED_FOLDERS.fullmatch(name) or workspace.is_private(Path(entry))):
                    folders.append((Path(entry), f"{inner}{name}/"))
                continue
            subject = (inner * by_path + name).lower()
            if name.startswith(".pentabus") or not any(fnmatchcase(subject, f) for f in globs):
                continue
            try:
                real = workspace.locate(entry.path)
            except ToolError:
                continue  # do not list what no tool may read
            if real.is_file():
                yield workspace.name(Path(entry)), real
        waiting += reversed(folders)
