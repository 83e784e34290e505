"""Say who is in a lock's way now. A stored reason names whoever was when the wait began."""

from collections import defaultdict
from collections.abc import Sequence

from pentabus.client.records import Records
from pentabus.shared.records import ROOT, Hold, waits_for
from pentabus.shared.snapshot import Snapshot


def blocked(holds: Sequence[Hold]) -> dict[str, dict[str, tuple[str, Hold]]]:
    """For each job and waiting node: what it waits for, and the hold that is in its way."""
    lines: defaultdict[str, list[Hold]] = defaultdict(list)  # holders first
    for hold in sorted(holds, key=lambda hold: (hold.fencing is None, hold.place)):
        for claim in hold.claims:
            lines[claim.name].append(hold)
    found: defaultdict[str, dict[str, tuple[str, Hold]]] = defaultdict(dict)
    for hold in (hold for hold in holds if hold.fencing is None):
        firsts = (next(o for o in lines[c.name] if o.id not in hold.under) for c in hold.claims)
        if others := [other for other in firsts if other is not hold]:
            other = min(others, key=lambda other: other.fencing is None)
            found[hold.job][hold.path] = f"waits for {waits_for(hold, other)}", other
    return found


def note_for(job: str, waits: dict[str, tuple[str, Hold]]) -> str | None:
    """Name a lock that another job keeps this one from."""
    for path, (reason, other) in waits.items():
        if other.job != job:
            return reason if path == ROOT else f'node "{path}" {reason}'
    return None


async def explain_locks(records: Records, snapshot: Snapshot) -> None:
    nodes = filter(None, (snapshot.root, *snapshot.nodes.values()))
    if not (waiting := [node for node in nodes if node.state.needs == "locks"]):
        return
    record = snapshot.record
    waits = blocked(await records.holds()).get(record.id, {})
    for node in waiting:
        if found := waits.get(node.definition.path):
            node.state.reason = found[0]
    if record.note is None or ROOT in waits:
        record.note = note_for(record.id, waits)
