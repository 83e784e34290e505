"""The `edit_file` and `append_file` tools: change part of a file, and keep every other byte."""

import re
from difflib import get_close_matches
from pathlib import Path

from typing_extensions import TypedDict

from pentabus.agents.tools.builtin.files.diffs import report_change
from pentabus.agents.tools.builtin.files.formats import render
from pentabus.agents.tools.builtin.files.workspace import (
    MAX_FILE_BYTES,
    Workspace,
    write_atomically,
)
from pentabus.agents.tools.toolbox import Context, tool
from pentabus.shared.errors import ToolError
from pentabus.shared.values import dump, shorten

_ENDING = re.compile(r"\r\n|\r(?!\n)|\n")
_MOST_COMPARED = 5000  # lines, in the search for the nearest one


class Edited(TypedDict):
    path: str
    replaced: int


class Appended(TypedDict):
    path: str
    added_lines: int


@tool(repeatable=True)
def edit_file(path: str, old: str, new: str, all: bool = False, *, ctx: Context) -> Edited:
    """Replace `old` with `new` in a file. Copy `old` from the file exactly, as whole lines."""
    if not old:
        raise ToolError("old is empty; give the text to replace, or use write_file")
    workspace = Workspace(ctx)
    workspace.locate(path, writing=True)
    workspace.file(path)  # check first: locking would create the folders of a misspelt path
    with workspace.locked(path) as real:
        text = workspace.read_exactly(path)
        # read_file and grep show every line ending as \n, so any ending matches any other.
        kept = re.split(f"(?:{_ENDING.pattern})".join(map(re.escape, _ENDING.split(old))), text)
        count = len(kept) - 1
        if not count:
            raise ToolError(f'"{path}" does not contain old; {_hint(old, ctx.secrets.text(text))}')
        if count > 1 and not all:
            raise ToolError(
                f'old occurs {count:,} times in "{path}"; add the text around it, or set all'
            )
        if len("".join(kept).encode()) + count * len(new.encode()) > MAX_FILE_BYTES:
            raise ToolError(f"the file would be over the limit of {MAX_FILE_BYTES:,} bytes")
        if ending := _ENDING.search(text):
            new = _ENDING.sub(ending[0], new)
        _save(real, text, new.join(kept))
    report_change(ctx, workspace.name(real), text, new.join(kept))
    return {"path": workspace.name(real), "replaced": count}


@tool
def append_file(path: str, text: str, *, ctx: Context) -> Appended:
    """Add lines to the end of a file."""
    workspace = Workspace(ctx)
    with workspace.locked(path) as real:
        before = workspace.read_exactly(path) if real.exists() else ""
        ending = found[0] if (found := _ENDING.search(before)) else "\n"
        lines = _ENDING.split(text.strip("\r\n"))
        gap = ending if before.removeprefix("\ufeff") and before[-1] not in "\r\n" else ""
        after = before + gap + "".join(line + ending for line in lines)
        if len(after.encode()) > MAX_FILE_BYTES:
            raise ToolError(f"the file would be over the limit of {MAX_FILE_BYTES:,} bytes")
        _save(real, before, after)
    report_change(ctx, workspace.name(real), before, after)
    return {"path": workspace.name(real), "added_lines": len(lines)}


def _save(real: Path, before: str, after: str) -> None:
    if (formulas := _formula_lines(after, real)) and formulas - _formula_lines(before, real):
        raise ToolError("a spreadsheet would run a changed cell as a formula; put ' before it")
    write_atomically(real, after.encode())


def _hint(old: str, text: str) -> str:
    first = old.strip().partition("\n")[0].strip()
    if first and first not in text:
        lines = [line.strip() for line in text.splitlines()[:_MOST_COMPARED] if len(line) < 1000]
        first = next(iter(get_close_matches(first[:1000], lines, 1)), "")
    if not first:
        return "read the file, and copy the text exactly"
    at = text.find(first)
    passage = _ENDING.sub("\n", text[text.rfind("\n", 0, at) + 1 : at + len(old) + 40])
    return f"the nearest passage is {dump(shorten(passage, 1000))}"


def _formula_lines(text: str, real: Path) -> set[str]:
    """Return the lines in which write_file would escape a spreadsheet formula."""
    safe = render(text, None, real)
    return set() if safe == text else set(safe.splitlines()) - set(text.splitlines())
