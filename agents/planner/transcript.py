"""`Transcript`: the messages that an agent's model has been shown. Entries are only ever added.

Each turn stores those that it added, so every request begins with the one before, and a server can
cache it. Only `compaction.py` replaces entries.
"""

from dataclasses import dataclass, field

from pentabus.agents.models.protocol.tool_calls import ToolCall
from pentabus.agents.models.text import count_tokens
from pentabus.agents.turns.memo import Entry, Observation
from pentabus.agents.turns.state import AgentState
from pentabus.shared.values import Json, dump


@dataclass(slots=True)
class Move:
    """What a model answered: calls, a reply, or that the goal is out of reach."""

    text: str = ""  # its words, beside the calls or as the reply
    calls: list[Observation] = field(default_factory=list)
    reply: Json = None
    cannot: str | None = None
    whole: bool = False  # the last call's result is to be its reply
    fault: str = ""  # why it cannot be read
    reasoning: str = ""
    written: str = ""  # its whole text, if that is JSON around the rest


class Transcript:
    def __init__(self, state: AgentState, fixed_tokens: int) -> None:
        self.fixed_tokens = fixed_tokens  # of the system prompt and the tools
        self.entries: list[Entry] = []  # those that the model is sent
        self.whole: list[Entry] = []  # the same, had there been no compaction
        self._memo = state.memo
        self._memo.added, self._memo.compacted = [], None
        for memo in state.memos:
            self.whole += memo.added
            if memo.compacted is None:
                self.entries += memo.added
            else:
                self.entries = [*memo.compacted, *memo.added[-1:]]
        if state.earlier:
            self.entries, self.whole = _paired(self.entries), _paired(self.whole)

    @property
    def tokens(self) -> int:
        return self.fixed_tokens + sum(entry.tokens for entry in self.entries)

    def add(self, entry: Entry) -> None:
        counted(entry)
        for entries in (self.entries, self.whole, self._memo.added):
            entries.append(entry)

    def add_move(self, move: Move) -> None:
        first = len(self.whole) + 1
        calls = [
            # Of the ids that we make up, Mistral takes only those of nine letters and digits.
            ToolCall(c.tool, dump(c.written), c.call_id or f"c{first:05}{at:03}", c.extra)
            for at, c in enumerate(move.calls)
        ]
        text = move.text or ("" if calls else "(nothing)")  # some servers refuse an empty message
        said = Entry("assistant", text, calls=calls, reasoning=move.reasoning, written=move.written)
        self.add(said)

    def replace(self, entries: list[Entry]) -> None:
        self.entries, self._memo.compacted = list(entries), entries


def counted(entry: Entry) -> Entry:
    texts = [entry.content, entry.reasoning, *(call.name + call.arguments for call in entry.calls)]
    entry.tokens = 12 + 16 * len(entry.calls) + sum(map(count_tokens, texts))
    return entry


def _paired(entries: list[Entry]) -> list[Entry]:
    """Servers refuse a result without its call, or the reverse. A resumed job can leave either."""
    paired: list[Entry] = []
    open: list[ToolCall] = []
    for entry in entries:
        if entry.role != "tool":
            lost = (Entry("tool", "(not kept)", call_id=c.id or "", tool=c.name) for c in open)
            paired += [*map(counted, lost), entry]
            open = list(entry.calls)
        elif call := next((call for call in open if call.id == entry.call_id), None):
            open.remove(call)
            paired.append(entry)
    return paired
