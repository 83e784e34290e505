"""The lock table. A hold (one node's request) gets all its locks or none, in order of arrival.

Each lock has a waiting line. A hold is granted when it is first in all its lines and each of those
locks has room, so holds that ask for all they need at once can never deadlock. Only a holder
whose children ask for more can, and `deadlock` finds that.
"""

from bisect import insort
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from pentabus.shared.messages import Claim
from pentabus.shared.records import WITHIN, Hold, lock_names


@dataclass(slots=True)
class _Lock:
    holders: dict[str, bool] = field(default_factory=dict)  # hold -> whether it shares
    line: list[Hold] = field(default_factory=list)


class LockTable:
    def __init__(self, resources: Mapping[str, int]) -> None:
        self.holds: dict[str, Hold] = {}
        self.fencing = 0  # the last fencing token that was issued
        self._resources = resources
        self._locks: dict[str, _Lock] = {}
        self._nested: dict[str, Hold] = {}  # waiting under another hold

    def claims_under(self, claims: list[Claim], above: list[Hold]) -> list[Claim]:
        """Merge repeated claims. One on an ancestor's lock becomes a lock private to that hold."""
        merged: dict[str, Claim] = {}
        for claim in claims:
            if claim.name not in merged or merged[claim.name].shared:
                merged[claim.name] = claim
        result = []
        for name, claim in merged.items():
            for hold in reversed(above):  # from the outermost in
                theirs = next((own for own in hold.claims if own.name == claim.name), None)
                if theirs is None:
                    continue
                if theirs.shared and not claim.shared:
                    result.append(claim)  # the lock's other shared holders must leave first
                claim = Claim(f"{name}{WITHIN}{hold.id}", claim.shared)
            result.append(claim)
        return result

    def plain_claims(self, id: str) -> list[Claim]:
        """What a hold's node asked for, before `claims_under`."""
        claims = self.holds[id].claims
        return [Claim(lock_names([claim])[0], claim.shared, claim.capacity) for claim in claims]

    def add(self, hold: Hold) -> None:
        """Add a new hold, or one that was stored."""
        self.holds[hold.id] = hold
        for claim in hold.claims:
            lock = self._locks.setdefault(claim.name, _Lock())
            if hold.fencing is not None:
                lock.holders[hold.id] = claim.shared
            else:
                # Descendants of this lock's holders go first, since the line waits for them.
                insort(
                    lock.line,
                    hold,
                    key=lambda h: (lock.holders.keys().isdisjoint(h.under), h.place),
                )
        if hold.fencing is None and hold.under:
            self._nested[hold.id] = hold

    def remove(self, id: str) -> Hold:
        hold = self.holds.pop(id)
        self._nested.pop(id, None)
        for claim in hold.claims:
            lock = self._locks[claim.name]
            if hold.fencing is not None:
                del lock.holders[id]
            elif lock.line[-1] is hold:  # a cancel empties a long line from its end
                lock.line.pop()
            else:
                lock.line.remove(hold)
            if not lock.holders and not lock.line:
                del self._locks[claim.name]
        return hold

    def grant(self, claims: list[Claim], now: float) -> list[Hold]:
        """Grant whatever has become possible at these locks, and return it."""
        granted = []
        names = [claim.name for claim in claims]
        while names:
            lock = self._locks.get(names.pop())
            if not lock or not lock.line or next(self.blockers(hold := lock.line[0]), None):
                continue
            self.fencing = hold.fencing = max(self.fencing + 1, int(now * 1_000_000))
            self._nested.pop(hold.id, None)
            for claim in hold.claims:
                lock = self._locks[claim.name]
                del lock.line[0]
                lock.holders[hold.id] = claim.shared
                names.append(claim.name)
            granted.append(hold)
        return granted

    def blockers(self, hold: Hold) -> Iterator[Hold]:
        """Yield what a waiting hold waits for: holders, and whoever is first in its lines."""
        for claim in hold.claims:
            lock = self._locks[claim.name]
            if not self._has_room(lock, claim, hold):
                yield from (self.holds[id] for id in lock.holders if id not in hold.under)
            if lock.line[0] is not hold:
                yield lock.line[0]

    def contested(self) -> list[tuple[str, str]]:
        """Pairs of a job that holds a lock, and another job that is first in line for it."""
        return [
            (self.holds[id].job, lock.line[0].job)
            for lock in self._locks.values()
            for id in (lock.holders if lock.line else ())
            if self.holds[id].job != lock.line[0].job
        ]

    def held(self) -> list[str]:
        return [name for name, lock in self._locks.items() if lock.holders and WITHIN not in name]

    def deadlock(self) -> list[Hold]:
        """Return a cycle of waiting holds, if any. It starts with the youngest holder's waiter."""
        if not self._nested:
            return []

        import networkx

        stuck = self._stuck()
        graph: networkx.DiGraph[str] = networkx.DiGraph()
        for id in stuck:
            if (hold := self.holds[id]).fencing is None:
                graph.add_edges_from((above, id) for above in hold.under)
                graph.add_edges_from((id, b.id) for b in self.blockers(hold) if b.id in stuck)
        try:
            cycle = [self.holds[edge[0]] for edge in networkx.find_cycle(graph)]
        except networkx.NetworkXNoCycle:
            return []
        holders = [hold for hold in cycle if hold.fencing is not None]
        youngest = max(holders or cycle, key=lambda h: h.place)  # waiters can block one another
        start = cycle.index(youngest) + 1
        return cycle[start:] + cycle[:start]

    def _stuck(self) -> set[str]:
        """Simulate every holder that can finish doing so, and return the holds that remain."""
        future = LockTable(self._resources)
        children: dict[str, int] = {}
        for hold in sorted(self.holds.values(), key=lambda hold: hold.fencing is None):
            future.add(Hold(hold.id, "", "", hold.claims, hold.place, hold.under, hold.fencing))
            for above in hold.under:
                children[above] = children.get(above, 0) + 1
        ending = [h for h in future.holds.values() if h.fencing and not children.get(h.id)]
        while ending:
            hold = future.remove(ending.pop().id)
            ending += future.grant(hold.claims, 0)
            for above in hold.under:
                children[above] -= 1
                if not children[above] and above in future.holds:
                    ending.append(future.holds[above])
        return set(future.holds)

    def _has_room(self, lock: _Lock, claim: Claim, hold: Hold) -> bool:
        others = len(lock.holders) - sum(above in lock.holders for above in hold.under)
        if not others:
            return True
        # Apart from the holds above this one, a lock's holders either all share it or none does.
        sharing = next(s for id, s in reversed(lock.holders.items()) if id not in hold.under)
        if claim.shared or sharing:
            return claim.shared and sharing
        return others < (claim.capacity or self._resources.get(claim.name, 1))
