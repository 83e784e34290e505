"""`edit_file`: replace a passage of a file, and leave every other byte as it is."""

import re
from pathlib import Path

from typing_extensions import TypedDict

from pentabus.agents.builtin.formats import render
from pentabus.agents.builtin.workspace import MAX_FILE_BYTES, Workspace, swap
from pentabus.agents.toolbox import Context, tool
from pentabus.shared.errors import ToolError
from pentabus.shared.values import dump, shorten

_ENDING = re.compile(r"\r\n|\r(?!\n)|\n")


class Edited(TypedDict):
    path: str
    replaced: int


@tool
def edit_file(path: str, old: str, new: str, all: bool = False, *, ctx: Context) -> Edited:
    """Replace the exact text `old` in a file. It must occur once, unless `all` is true."""
    if not old:
        raise ToolError("old is empty; give the text to replace, or use write_file")
    workspace = Workspace(ctx)
    workspace.locate(path, writing=True)
    workspace.file(path)  # first, since the lock would make the folders of a misspelt path
    with workspace.locked(path) as real:
        text = workspace.read(path, exact=True)
        # read_file and grep show every line ending as \n, so any ending matches any other.
        kept = re.split(f"(?:{_ENDING.pattern})".join(map(re.escape, _ENDING.split(old))), text)
        count = len(kept) - 1
        if not count:
            raise ToolError(f'"{path}" does not contain old; {_hint(old, ctx.secrets.text(text))}')
        if count > 1 and not all:
            raise ToolError(
                f'old occurs {count:,} times in "{path}"; add the text around it, or set all'
            )
        if sum(map(len, kept)) + count * len(new) > MAX_FILE_BYTES:
            raise ToolError(f"the file would be over the limit of {MAX_FILE_BYTES:,} bytes")
        if ending := _ENDING.search(text):
            new = _ENDING.sub(ending[0], new)
        edited = new.join(kept)
        if (formulas := _formulas(edited, real)) and formulas - _formulas(text, real):
            raise ToolError("a spreadsheet would run a changed cell as a formula; put ' before it")
        swap(real, edited.encode())
    return {"path": workspace.name(real), "replaced": count}


def _hint(old: str, text: str) -> str:
    first = old.strip().partition("\n")[0].strip()
    if not first or (at := text.find(first)) < 0:
        return "read the file, and copy the text exactly"
    passage = _ENDING.sub("\n", text[text.rfind("\n", 0, at) + 1 : at + len(old) + 40])
    return f"the nearest passage is {dump(shorten(passage, 1000))}"


def _formulas(text: str, real: Path) -> set[str]:
    """Return the lines that write_file would have defused."""
    safe = render(text, None, real)
    return set() if safe == text else set(safe.splitlines()) - set(text.splitlines())
