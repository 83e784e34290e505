"""Decide which ready nodes are published next, and how many. Jobs take turns at free slots.

A Redis stream cannot be reordered, so whatever is published delays every later job. Jobs with no
attempt under way go first, the others take turns, and within a job the node with the longest path
ahead of it goes first. Jobs of a higher priority go before all that, but every tenth turn is for
the priority that has waited longest.
"""

from collections import Counter, OrderedDict
from collections.abc import Iterator
from heapq import heappop, heappush
from typing import TypeAlias

from pentabus.coordinator.scheduler.runs import JobRun, NodeRun

WINDOW = 256  # the most nodes of one queue that are published and unclaimed
_UNSERVED_WINDOW = 16
_FAIR_TURN = 10
_TURNS = 8  # the room is shared among at least this many jobs
_QUICK_SECONDS = 0.05

_Heap: TypeAlias = list[tuple[int, int, NodeRun]]


class _Lane:
    """The jobs of one priority that have ready nodes."""

    def __init__(self) -> None:
        self.idle: OrderedDict[JobRun, _Heap] = OrderedDict()
        self.busy: OrderedDict[JobRun, _Heap] = OrderedDict()


class Queue:
    def __init__(self, name: str) -> None:
        self.name = name
        self.slots: dict[str, int] = {}  # by worker
        self.depth = 0  # ready, and not yet published
        self.unclaimed: dict[NodeRun, None] = {}
        self.running: Counter[str] = Counter()  # by worker
        self.prefetch = 0  # how many to publish beyond the free slots; grows while nodes are quick
        self._lanes: dict[int, _Lane] = {}  # by priority; the one that has waited longest is first
        self._turns = 0

    def push(self, node: NodeRun) -> None:
        job = node.job
        if (lane := self._lanes.get(job.spec.priority)) is None:
            lane = self._lanes[job.spec.priority] = _Lane()
        heap = lane.busy.get(job) or lane.idle.get(job)
        if heap is None:
            heap = (lane.busy if job.attempts else lane.idle)[job] = []
        heappush(heap, (-node.definition.rank, node.definition.order, node))
        node.queue = self.name
        self.depth += 1

    def withdraw(self, node: NodeRun) -> None:
        node.queue = None  # `take` skips its heap entry later
        self.depth -= 1
        if not self.depth:
            self._lanes.clear()

    def take(self) -> Iterator[NodeRun]:
        """Yield the nodes to publish now."""
        if not self.depth:
            return
        free = sum(max(0, slots - self.running[worker]) for worker, slots in self.slots.items())
        window = min(free + self.prefetch, WINDOW) if self.slots else _UNSERVED_WINDOW
        room = window - len(self.unclaimed)
        turn = max(1, room // _TURNS)  # with room to spare, a small job gets through in one turn
        while room > 0 and self.depth:
            self._turns += 1
            priority = max(self._lanes) if self._turns % _FAIR_TURN else next(iter(self._lanes))
            lane = self._lanes.pop(priority)
            job, heap = (lane.idle or lane.busy).popitem(last=False)
            nodes = [heappop(heap)[2] for _ in range(min(turn, room, len(heap)))]
            if heap:
                lane.busy[job] = heap
            if lane.idle or lane.busy:
                self._lanes[priority] = lane
            for node in nodes:
                if node.queue == self.name:
                    self.withdraw(node)
                    room -= 1
                    yield node

    def claimed(self, node: NodeRun, worker: str) -> None:
        self.unclaimed.pop(node, None)
        self.running[worker] += 1

    def ended(self, node: NodeRun, worker: str | None, seconds: float) -> None:
        self.unclaimed.pop(node, None)
        if worker is not None:
            self.running[worker] -= 1
            if not self.running[worker]:
                del self.running[worker]
            self.prefetch = min(self.prefetch + 1, WINDOW) if seconds < _QUICK_SECONDS else 0

    def jobs(self) -> set[JobRun]:
        """The jobs that have a node here which no worker has claimed."""
        ready = {job for job, heap in self._heaps() if any(node.queue for *_, node in heap)}
        return ready.union(node.job for node in self.unclaimed)

    def nodes(self) -> list[NodeRun]:
        """The nodes that no worker has claimed."""
        return [*(n for _, heap in self._heaps() for *_, n in heap if n.queue), *self.unclaimed]

    def _heaps(self) -> list[tuple[JobRun, _Heap]]:
        return [pair for one in self._lanes.values() for pair in (one.idle | one.busy).items()]

    @property
    def unused(self) -> bool:
        return not (self.slots or self.depth or self.unclaimed or self.running)


class Queues(dict[str, Queue]):
    def __missing__(self, name: str) -> Queue:
        queue = self[name] = Queue(name)
        return queue
