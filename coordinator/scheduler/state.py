"""The scheduler's in-memory state. A new leader rebuilds all of it from Redis."""

from collections import deque
from heapq import heappush
from typing import Any

from pentabus.coordinator.scheduler.effects import Effects
from pentabus.coordinator.scheduler.resources.days import Day
from pentabus.coordinator.scheduler.resources.lock_table import LockTable
from pentabus.coordinator.scheduler.resources.queues import Queues
from pentabus.coordinator.scheduler.resources.rate_limits import Rate
from pentabus.coordinator.scheduler.runs import JobRun, NodeRun
from pentabus.shared.catalog import Catalog, ToolSpec
from pentabus.shared.events import Event
from pentabus.shared.messages import Ask, Usage, WorkerInfo
from pentabus.shared.records import Schedule, Unlearnt
from pentabus.shared.settings import Settings
from pentabus.shared.values import JsonText

_FEW_TIMERS = 100


class State:
    def __init__(self, settings: Settings, epoch: int) -> None:
        self.settings = settings
        self.epoch = epoch
        self.now = 0.0
        self.out = Effects()
        self.jobs: dict[str, JobRun] = {}
        self.unfinished = 0
        self.attempts: dict[str, NodeRun] = {}  # by token
        self.strays: dict[str, JobRun] = {}  # by token: calls still running after their report
        self.agenda: deque[NodeRun] = deque()  # nodes that may be able to advance
        self.timers: list[tuple[float, str, str]] = []  # when to put a job's node on the agenda
        self.queues = Queues()
        self.locks = LockTable(settings.resources)
        self.locks_changed = False
        self.heard_until = float("inf")  # all that was sent to the inbox before then has been read
        self.variables: dict[str, JsonText] = {}
        self.rates: dict[str, Rate] = {}  # by model, or by tool
        self.throttled: dict[str, deque[NodeRun]] = {}  # by tool's rate limit: the calls that wait
        self.in_line: set[NodeRun] = set()  # all of those
        self.reserving: dict[str, Ask] = {}  # by token: reservations that wait for room
        self.days: dict[str, Day] = {}  # by user's tag
        self.unlearnt: dict[str, dict[str, Unlearnt]] = {}  # by user; see agents/learning.py
        self.spent = Usage()  # under this leader
        self.workers: list[WorkerInfo] = []
        self.catalog: Catalog | None = None
        self.stalled: dict[JobRun, None] = {}  # jobs that wait on a queue with no worker
        self.listening: dict[JobRun, dict[NodeRun, None]] = {}  # calls that wait for a message
        self.unserved: dict[NodeRun, float] = {}  # when each began to wait for a Memory worker
        self.schedules: dict[str, Schedule] = {}
        self.scheduled: dict[str, JsonText] = {}  # by schedule: its job
        self.skipping: dict[JobRun, float] = {}  # the jobs of tests that skip time, and from when
        self.suspect: str | None = None  # the job in hand, to blame if the scheduler raises
        self._most_timers = _FEW_TIMERS
        self._serial = 0

    def serial(self) -> int:
        """A number that always increases, even across leaders."""
        self._serial += 1
        return (self.epoch << 32) + self._serial

    def token(self, spare: int = 0) -> str:
        """Make a token, and leave this many free after it."""
        token = f"{self.serial():x}"
        self._serial += spare
        return token

    def entry(self) -> str:
        """Make up an inbox entry id for a job that the Coordinator starts itself."""
        return f"{int(self.now * 1000)}-{self.serial()}"

    def tool_of(self, job: JobRun, name: str | None) -> ToolSpec | None:
        return job.tools.get(name or "") or (self.catalog or {}).get(name or "")

    def touch(self, node: NodeRun) -> None:
        """Mark the node's state as changed, so that the next commit stores it."""
        self.out.changed[node] = None

    def touch_job(self, job: JobRun) -> None:
        self.out.jobs[job] = None

    def wake(self, node: NodeRun, at: float) -> None:
        heappush(self.timers, (at, node.job.id, node.path))
        if len(self.timers) > self._most_timers:  # drop repeats, and those of nodes that have left
            live = (t for t in self.timers if t[1] in self.jobs and t[2] in self.jobs[t[1]].nodes)
            self.timers = sorted(set(live))
            self._most_timers = _FEW_TIMERS + 2 * len(self.timers)

    def emit(self, type: str, subject: NodeRun | JobRun | None, **fields: Any) -> None:
        """Add an event about a node, a job or the fleet."""
        if isinstance(subject, NodeRun):
            path, action = subject.path or None, subject.spec.action
            event = Event(type, self.now, subject.job.id, path, action, **fields)
        else:
            event = Event(type, self.now, subject.id if subject else None, **fields)
        self.out.events.append(event)
