"""The view of `pentabus chat`: a model's words as they stream, and a line for each call."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from pentabus.shared.events import Event
from pentabus.shared.messages import kind_at
from pentabus.shared.values import shorten
from pentabus.terminal.io import one_line, paragraphs, say
from pentabus.terminal.log import NOTABLE
from pentabus.terminal.replies import Replies
from pentabus.terminal.view import View

_COLOURS = {"+": "\x1b[32m{}\x1b[0m", "-": "\x1b[31m{}\x1b[0m"}
_MARKS = {"node.started": "→", "node.done": "←", "node.failed": "✗", "node.interrupted": "✗"}


class Transcript(View):
    def __init__(self) -> None:
        self.spoken = ""  # the latest reply, as far as it was shown
        self._speaker: tuple[str | None, int | None] | None = None  # a node, and its attempt
        self._muted: set[str | None] = set()  # nodes that began while another was streaming
        self._refusals: set[tuple[str, str | None]] = set()  # of guards: the node, and why
        self._replies = Replies()
        self._held: list[Event] | None = None
        self._dim = (
            "\x1b[2m{}\x1b[0m" if sys.stdout.isatty() and not os.getenv("NO_COLOR") else "{}"
        )

    def show(self, events: Iterable[Event]) -> None:
        for event in events:
            node, streamed = event.node or "", bool(self._replies.streamed)
            if self._held is not None:
                self._held.append(event)
            elif reply := self._replies.overtaken(event):
                self.end_line()
                say("" if streamed else f"{reply}\n")  # an empty line parts it from the next
            elif event.type == "text.delta":
                self._show_delta(event)
            elif event.type == "file.changed":
                self._show_diff(event)
            elif event.type == "guard.refused":
                self._refusals.add((node, event.text))
                self._remark(f"✗ refused by a guard: {event.text}")
            elif event.type == "node.failed" and (node, event.text) in self._refusals:
                continue  # it has just been said
            elif event.action == "edit_file" and event.type in ("node.started", "node.done"):
                continue  # its diff says more
            elif self._speaker and self._speaker[0] == node and event.type == "node.done":
                self.end_line()
            elif event.type in _MARKS and (kind_at(node) == "work" or _MARKS[event.type] == "✗"):
                self._remark(f"{_MARKS[event.type]} {event.action} {event.text or event.preview}")
            elif event.type in (*NOTABLE, "job.stalled", "node.retrying", "node.progress"):
                self._remark(f"· {event.type.replace('.', ' ')}: {event.text}")

    @contextmanager
    def paused(self) -> Iterator[None]:
        self.end_line()
        self._held = held = list[Event]()
        try:
            yield
        finally:
            self._held = None
            self.show(held)

    def end_line(self) -> None:
        if self._speaker and not self.spoken.endswith("\n"):
            say("")
        self._speaker = None

    def _show_delta(self, event: Event) -> None:
        """Stream one node's reply at a time. A sub-agent's reply is not streamed."""
        speaker = event.node, event.attempt
        if self._speaker and self._speaker[0] != event.node:
            self._muted.add(event.node)
        if event.node in self._muted or "." in (event.node or ""):
            return
        if event.data or speaker != self._speaker:  # data means that the reply restarted
            self.end_line()
            self._speaker, self.spoken = speaker, ""
        self.spoken += event.text or ""
        print(paragraphs(event.text or ""), end="", flush=True)

    def _show_diff(self, event: Event) -> None:
        self._remark(f"✎ {event.text}")
        for line in event.data["diff"]:
            style = _COLOURS.get(line[:1], self._dim) if self._dim != "{}" else "{}"
            print(style.format(paragraphs(f"    {line}")), flush=True)

    def _remark(self, text: str) -> None:
        self.end_line()
        print(self._dim.format(one_line(shorten(f"  {text}", 200))), flush=True)
