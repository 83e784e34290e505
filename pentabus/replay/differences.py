"""Describe each way in which a replay differs from the record."""

from dataclasses import dataclass
from itertools import zip_longest
from os.path import commonprefix

from pentabus.shared.snapshot import StoredNode
from pentabus.shared.values import Json, dump

_CHARACTERS_BEFORE = 30
_CHARACTERS_SHOWN = 120


@dataclass(slots=True)
class Divergence:
    node: str | None  # none for the job as a whole
    what: str
    recorded: str | None = None  # from just before the first difference
    replayed: str | None = None

    @classmethod
    def of(cls, node: str | None, what: str, recorded: Json, replayed: Json) -> "Divergence":
        texts = [v if isinstance(v, str) else dump(v) for v in (recorded, replayed)]
        start = max(0, len(commonprefix(texts)) - _CHARACTERS_BEFORE)  # noqa: RUF071
        end = start + _CHARACTERS_SHOWN
        excerpts = ("…" * (start > 0) + t[start:end] + "…" * (len(t) > end) for t in texts)
        return cls(node, what, *excerpts)


def of_requests(node: str, old: dict[str, Json], new: dict[str, Json]) -> list[Divergence]:
    """Compare what a model gets to read, and its temperature. The rest depends on the server."""
    found, nothing = [], dict[str, Json]()
    pairs = zip_longest(old["messages"], new["messages"], fillvalue=nothing)
    for number, pair in enumerate(pairs, 1):
        if pair[0] != pair[1]:
            what = f"message {number} ({(pair[0] or pair[1])['role']}) of its model request differs"
            texts = [message.get("content") for message in pair]
            found.append(Divergence.of(node, what, *(pair if texts[0] == texts[1] else texts)))
            break
    if (tools := old.get("tools")) != new.get("tools"):
        found.append(Divergence.of(node, "the tools on offer differ", tools, new.get("tools")))
    for name in ("model", "temperature"):
        if name in old and name in new and old[name] != new[name]:
            found.append(Divergence.of(node, f"the {name} differs", old[name], new[name]))
    return found


def of_endings(path: str, old: StoredNode, new: StoredNode | None) -> Divergence | None:
    if new is None:
        return Divergence(path, "it is in the record, and not in the replay")
    endings = [_ending(node) for node in (old, new)]
    same = endings[0] == endings[1]
    return None if same else Divergence.of(path, "it ends differently", *endings)


def _ending(node: StoredNode) -> str:
    state = node.state
    if state.status == "done":
        return f"done: {node.output}"
    if state.status in ("failed", "interrupted"):
        return f"failed: {state.error}"
    return f"skipped: {state.reason}" if state.absence == "when" else "it did not finish"
