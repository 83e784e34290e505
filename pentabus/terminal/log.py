"""The plain log, one line for each event, which the Coordinator prints as its dashboard log."""

import time
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from typing import TextIO

from pentabus.shared.events import Event
from pentabus.shared.values import Json, shorten
from pentabus.terminal.io import one_line, write
from pentabus.terminal.view import View

# Events that change a job's course, but that no node's row in the live graph shows.
NOTABLE = (
    "route.chosen",
    "strategy.switched",
    "context.compressed",
    "message.sent",
    "job.steered",
    "guard.refused",
)
_LONGEST_TEXT = 1000
_MOST_NAMES = 8
_DECISIONS = ("node.approved", "node.rejected", "node.answered")
_TROUBLES = (
    "job.stalled",
    "node.waiting",
    "node.retrying",
    "node.failed",
    "node.interrupted",
    "guard.refused",
)


class Log(View):
    def __init__(self, stream: TextIO, verbose: bool = False) -> None:
        self._stream = stream
        self._verbose = verbose
        self._hidden = ("text.delta",) if verbose else ("text.delta", "filter.applied")

    def show(self, events: Iterable[Event]) -> None:
        """Write a batch with one system call: the Coordinator waits for this."""
        lines = [line(event, self._verbose) for event in events if event.type not in self._hidden]
        if lines and not write(self._stream, "\n".join(lines)):
            self.closed = True


class Troubles(Log):
    """Only what holds a job up or goes wrong in it, and without the workers' names."""

    def show(self, events: Iterable[Event]) -> None:
        new = (event for event in events if event.type in _TROUBLES and event.at >= self.since)
        super().show(replace(event, worker=None) for event in new)


def line(event: Event, verbose: bool = False) -> str:
    text = f"{_clock(int(event.at))}.{int(event.at % 1 * 1000):03} {event.type:<16}"
    if event.job:
        text += f" {event.job}"
    if event.node:
        text += f" {event.node}"
    if event.action:
        text += f" ({event.action})"
    if event.attempt and event.attempt > 1:
        text += f" attempt {event.attempt}"
    if event.worker:
        text += f" on {event.worker}"
    if event.data and event.type in _DECISIONS:
        text += f" by {event.data['by']}" + ", with changed arguments" * ("was" in event.data)
    if event.seconds is not None:
        text += f" in {duration(event.seconds)}"
    if event.size is not None:
        text += f", {size(event.size)}"
    if event.type == "fleet.status":
        text += f" {fleet_status(event.data)}"
    elif event.type == "model.used":
        read, written = (event.data.get(f"{part}_tokens", 0) for part in ("prompt", "completion"))
        text += f": {event.text}, {read:,} tokens in, {written:,} out"
    elif event.text:
        text += f"{': ' if event.job else ' '}{shorten(event.text, _LONGEST_TEXT)}"
    elif event.type == "plan.added" and event.data:
        text += f": {_name_list([node['node'] for node in event.data])}"
    if event.preview and (verbose or event.type == "message.sent"):
        text += f" {'<-' if event.type == 'node.started' else '->'} {event.preview}"
    return one_line(text)


def fleet_status(data: Json) -> str:
    workers = ", ".join(f"{count} {role}" for role, count in data["workers"].items())
    queues = [f"{name} {depth:,}" for name, depth in data["queues"].items() if depth]
    return (
        f"workers: {workers or 'none'} | jobs: {data['jobs']:,} | running: {data['running']:,}"
        f" | queued: {_name_list(queues)} | locks: {_name_list(data['locks'])}"
        f" | tokens: {data['tokens']:,} ({cost(data['usd'], data.get('unpriced'))})"
    )


def cost(usd: float, unpriced: bool) -> str:
    if unpriced and not usd:
        return "cost unknown"
    return f"{'at least ' if unpriced else ''}${usd:.4f}"


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    return f"{seconds:.1f} s" if seconds < 120 else f"{seconds / 60:.1f} min"


def size(count: int) -> str:
    if count < 1000:
        return f"{count} B"
    return f"{count / 1000:.1f} kB" if count < 1_000_000 else f"{count / 1_000_000:.1f} MB"


def _name_list(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(names[:_MOST_NAMES]) + more or "none"


@lru_cache(maxsize=1)
def _clock(second: int) -> str:
    return time.strftime("%H:%M:%S", time.localtime(second))
