"""Tell the job's readers how a file was changed, in a `file.changed` event."""

from difflib import unified_diff
from itertools import islice

from pentabus.agents.tools.toolbox import Context
from pentabus.shared.values import shorten

LARGEST = 200_000  # characters that are compared
_MOST_LINES = 200
_LONGEST_LINE = 300


def report_change(ctx: Context, path: str, before: str, after: str) -> None:
    if before == after or max(len(before), len(after)) > LARGEST:
        return
    old, new = (ctx.secrets.text(text).splitlines() for text in (before, after))
    lines = list(islice(unified_diff(old, new, n=2, lineterm=""), 2, None))
    shown = [shorten(line, _LONGEST_LINE) for line in lines[:_MOST_LINES]]
    shown += [f"[{len(lines) - _MOST_LINES:,} more lines]"] * (len(lines) > _MOST_LINES)
    added, removed = (sum(line.startswith(sign) for line in lines) for sign in "+-")
    ctx.emit("file.changed", f"{path}, +{added} -{removed}", {"path": path, "diff": shown})
