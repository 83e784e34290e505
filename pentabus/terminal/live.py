"""The live graph: each job's nodes and progress, redrawn in place on a terminal."""

import asyncio
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain, islice
from textwrap import indent
from typing import Self, TextIO

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from pentabus.shared.events import ENDINGS, Event
from pentabus.shared.messages import kind_at
from pentabus.shared.values import shorten
from pentabus.terminal.io import one_line, paragraphs
from pentabus.terminal.log import NOTABLE, duration, fleet_status, line, size
from pentabus.terminal.replies import Replies
from pentabus.terminal.view import View

_FRAME_SECONDS = 0.125
_PRINTED = frozenset({*NOTABLE, "fleet.notice"})
_ON_BOARD = ("job.", "node.", "plan.", "text.", "guard.")
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧"
_STYLES = {  # in the order in which nodes get a row when not all of them fit
    "failed": ("✗", "red"),
    "interrupted": ("!", "red"),
    "running": ("", "cyan"),
    "waiting": ("…", "yellow"),
    "done": ("✓", "green"),
    "cancelled": ("-", "dim"),
    "pending": ("·", "dim"),
    "skipped": ("-", "dim"),
}
_STATUS = {f"node.{status}": status for status in _STYLES} | {
    "node.started": "running",
    "node.retrying": "pending",
    "node.approved": "pending",
    "node.answered": "pending",
}


@dataclass(slots=True)
class _Row:
    path: str
    action: str
    place: tuple[int, ...]  # sorts each node under its parent
    after: list[str]
    status: str = "pending"
    since: float = 0
    took: str = ""
    remark: str = ""


@dataclass
class Board:
    """One job's nodes. The cost of an event or a frame does not grow with the graph."""

    id: str
    status: str = "running"
    verbose: bool = True  # without it, the runtime's own nodes show only while they work or fail
    remark: str = ""
    replies: Replies = field(default_factory=Replies)
    rows: dict[str, _Row] = field(default_factory=dict)
    by_status: dict[str, dict[str, _Row]] = field(default_factory=lambda: {s: {} for s in _STYLES})

    def apply(self, event: Event) -> None:
        if event.type == "plan.added":
            for node in event.data or ():
                self._row(node["node"], node.get("action"), node.get("parent"), node.get("after"))
        elif event.node and event.type in _STATUS:
            self.status = "running" if self.status == "stalled" else self.status
            self._move(self._row(event.node, event.action), _STATUS[event.type], event)
        elif event.node and event.type == "node.progress":
            self._row(event.node, event.action).remark = event.text or ""
        elif event.node and event.type == "text.delta":
            row = self._row(event.node, event.action)
            earlier = "" if event.data else row.remark  # data means that the reply restarted
            row.remark = (earlier + (event.text or "").replace("\n", " "))[-60:]
        elif event.type in ENDINGS or event.type == "job.stalled":
            self.status, self.remark = event.type.removeprefix("job."), event.text or ""
        elif event.type == "job.resumed":
            self.status = "running"
        elif event.type == "node.continued":  # its earlier steps are gone
            for path in [path for path in self.rows if path.startswith(f"{event.node}.step")]:
                self.by_status[self.rows.pop(path).status].pop(path, None)

    def draw(self, height: int) -> RenderableType:
        counts = {status: len(rows) for status, rows in self.by_status.items()}
        total = sum(counts.values())
        ended = total - counts["pending"] - counts["running"] - counts["waiting"]
        tally = ", ".join(f"{n:,} {status}" for status, n in counts.items() if n)
        remark = f": {self.remark}" if self.status == "stalled" else ""
        head = Table.grid(padding=(0, 1))
        head.add_row(
            _text(shorten(self.id, 24), "bold"),
            ProgressBar(total or 1, ended, width=16, finished_style="green"),
            _text(f"{ended:,}/{total:,} {self.status}{remark}" + (f" ({tally})" if tally else "")),
        )
        room = max(height - 1, 0)
        newest = (
            rows.values() if status == "pending" else reversed(rows.values())
            for status, rows in self.by_status.items()
        )
        shown = sorted(islice(chain.from_iterable(newest), room), key=lambda row: row.place)
        names = [shorten("  " * (len(row.place) - 1) + row.path, 32) for row in shown]
        actions = [shorten(row.action, 20) for row in shown]
        name_width = max(map(len, names), default=0)
        action_width = max(map(len, actions), default=0)
        lines = (
            _draw_row(row, f"{name:{name_width}}  {action:{action_width}}")
            for row, name, action in zip(shown, names, actions, strict=True)
        )
        return Group(head, *lines)

    def _row(
        self,
        path: str,
        action: str | None,
        parent: str | None = None,
        after: list[str] | None = None,
    ) -> _Row:
        if path not in self.rows:
            above = self.rows[parent].place if parent in self.rows else ()
            after = [one for one in after or () if self.verbose or kind_at(one) == "work"]
            row = _Row(path, action or "", (*above, len(self.rows)), after)
            self.rows[path] = row
            self._list(row)
        return self.rows[path]

    def _list(self, row: _Row) -> None:
        kind = kind_at(row.path)
        busy = row.status in ("running", "waiting", "failed") and kind not in ("run", "learn")
        if self.verbose or kind == "work" or busy:
            self.by_status[row.status][row.path] = row

    def _move(self, row: _Row, status: str, event: Event) -> None:
        self.by_status[row.status].pop(row.path, None)
        row.status, row.since = status, time.monotonic()
        self._list(row)
        row.took = "" if event.seconds is None else duration(event.seconds)
        row.remark = event.text or ("" if event.size is None else size(event.size))


class LiveView(View):
    def __init__(self, stream: TextIO, verbose: bool) -> None:
        self._console = Console(file=stream, highlight=False, markup=False, emoji=False)
        self._verbose = verbose
        self._live: Live | None = None
        self._boards: dict[str, Board] = {}
        self._lines: list[str] = []  # to print above the graph
        self._footer = ""

    async def __aenter__(self) -> Self:
        self._start()
        self._task = asyncio.create_task(self._animate())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._task.cancel()
        self._stop()
        self._console.print(self._frame())

    def show(self, events: Iterable[Event]) -> None:
        for event in events:
            if event.type == "fleet.status":
                self._footer = fleet_status(event.data)
            elif event.type in _PRINTED or (self._verbose and event.type != "text.delta"):
                self._lines.append(line(event, self._verbose))
            if not event.job or not event.type.startswith(_ON_BOARD):
                continue
            if event.job not in self._boards and event.type != "job.archived":
                self._boards[event.job] = Board(event.job, verbose=self._verbose)
            if board := self._boards.get(event.job):
                board.apply(event)
                if reply := board.replies.overtaken(event):
                    self._lines.append(f"{one_line(board.id)} replied, before it read the message:")
                    self._lines.append(indent(paragraphs(reply), "  "))
                if event.type in ENDINGS and len(self._boards) > 1:
                    self._lines.append(line(event))
                    del self._boards[event.job]

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._stop()
        try:
            yield
        finally:
            self._start()

    def _start(self) -> None:
        self._live = Live(
            console=self._console, auto_refresh=False, transient=True, redirect_stderr=os.isatty(2)
        )
        self._live.start()

    def _stop(self) -> None:
        self._refresh()
        if self._live:
            self._live.stop()
        self._live = None

    async def _animate(self) -> None:
        while True:
            await asyncio.sleep(_FRAME_SECONDS)
            self._refresh()

    def _refresh(self) -> None:
        if self._live is None:
            return
        if self._lines:
            self._console.out("\n".join(self._lines))
            self._lines.clear()
        self._live.update(self._frame(), refresh=True)

    def _frame(self) -> RenderableType:
        height = max(self._console.height - 4, 2)
        boards = list(islice(reversed(self._boards.values()), height // 2))
        parts = [board.draw(height // len(boards)) for board in reversed(boards)]
        if hidden := len(self._boards) - len(boards):
            parts.append(_text(f"and {hidden:,} more jobs", "dim"))
        if self._footer:
            parts.append(_text(self._footer, "dim"))
        return Group(*parts)


def _draw_row(row: _Row, label: str) -> Text:
    mark, style = _STYLES[row.status]
    took = row.took
    if row.status == "running":
        now = time.monotonic()
        mark = _SPINNER[int(now / _FRAME_SECONDS) % len(_SPINNER)]
        took = f"{now - row.since:.1f} s"
    text = _text(f"{mark} {label} {took:>8}", style)
    if row.remark:
        text.append(one_line(f"  {row.remark[:300]}"), style if style == "red" else "default")
    if row.after:
        text.append(one_line(f"  ← {', '.join(row.after[:10])}"), "default dim")
    return text


def _text(text: str, style: str = "") -> Text:
    return Text(one_line(text), style, no_wrap=True, overflow="ellipsis")
