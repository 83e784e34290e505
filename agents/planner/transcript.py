"""`Transcript`: the messages that an agent's model has been shown. Entries are only ever added.

Each turn stores those that it added, so every request begins with the one before, and a server can
cache it. Only `compaction.py` replaces entries.
"""

from dataclasses import dataclass, field

from pentabus.agents.models.protocol.tool_calls import ToolCall
from pentabus.agents.models.text import count_tokens
from pentabus.agents.planner.turns.memo import Entry, Memo, Observation
from pentabus.agents.planner.turns.state import AgentState
from pentabus.shared.values import Json, dump


@dataclass(slots=True)
class Move:
    """What a model answered: calls, a reply, or that the goal is out of reach."""

    text: str = ""  # its words, beside the calls or as the reply
    calls: list[Observation] = field(default_factory=list)
    reply: Json = None
    file: str | None = None  # the path of a file whose text is still to be asked for
    cannot: str | None = None
    whole: bool = False  # the last call's result is to be its reply
    fault: str = ""  # why it cannot be read
    reasoning: str = ""
    written: str = ""  # its whole text, if that is JSON around the rest


@dataclass
class _Shown:
    """The transcript as the first `memos` of an agent's turns have left it."""

    memos: int = 0
    entries: list[Entry] = field(default_factory=list)
    whole: list[Entry] = field(default_factory=list)
    tokens: int = 0

    def add(self, memos: list[Memo], pair: bool) -> None:
        """Pairing can change only what follows the last move, so the rest is left alone."""
        start, whole_start = _last_move(self.entries), _last_move(self.whole)
        self.tokens -= sum(entry.tokens for entry in self.entries[start:])
        for memo in memos:
            self.whole += memo.added
            if memo.compacted is None:
                self.entries += memo.added
            else:
                self.entries, start, self.tokens = [*memo.compacted, *memo.added[-1:]], 0, 0
        if pair:
            self.entries[start:] = _paired(self.entries[start:])
            self.whole[whole_start:] = _paired(self.whole[whole_start:])
        self.tokens += sum(entry.tokens for entry in self.entries[start:])
        self.memos += len(memos)


class Transcript:
    def __init__(self, state: AgentState, fixed_tokens: int) -> None:
        shown = state.kept(_Shown)
        shown.add(state.past.memos[shown.memos :], pair=bool(state.earlier))
        self.fixed_tokens = fixed_tokens  # of the system prompt and the tools
        self.tokens = fixed_tokens + shown.tokens
        self.entries = list(shown.entries)  # those that the model is sent
        self.whole = list(shown.whole)  # the same, had there been no compaction
        self._memo = state.memo
        self._memo.added, self._memo.compacted = [], None

    def add(self, entry: Entry) -> None:
        self.tokens += counted(entry).tokens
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
        self.tokens = self.fixed_tokens + sum(entry.tokens for entry in entries)


def counted(entry: Entry) -> Entry:
    texts = [entry.content, entry.reasoning, *(call.name + call.arguments for call in entry.calls)]
    entry.tokens = 12 + 16 * len(entry.calls) + sum(map(count_tokens, texts))
    return entry


def _last_move(entries: list[Entry]) -> int:
    return next((at for at in reversed(range(len(entries))) if entries[at].role != "tool"), 0)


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
