"""The writes and messages that a batch produces. The process commits them atomically."""

from dataclasses import dataclass, field

from pentabus.coordinator.scheduler.runs import JobRun, NodeRun
from pentabus.shared.events import Event
from pentabus.shared.messages import Assignment, Signal
from pentabus.shared.records import Hold, Schedule
from pentabus.shared.values import JsonText


@dataclass(slots=True)
class Effects:
    admitted: list[JobRun] = field(default_factory=list)
    resumed: list[JobRun] = field(default_factory=list)
    revived: list[JobRun] = field(default_factory=list)  # ended, and to be archived again
    jobs: dict[JobRun, None] = field(default_factory=dict)  # whose record changed
    added: list[NodeRun] = field(default_factory=list)
    changed: dict[NodeRun, None] = field(default_factory=dict)  # whose state changed
    values: list[tuple[JobRun, str, JsonText]] = field(default_factory=list)  # fields i:, o: and x:
    secrets: dict[JobRun, JsonText] = field(default_factory=dict)
    exchanges: list[tuple[JobRun, JsonText]] = field(default_factory=list)
    variables: dict[tuple[JobRun | None, str], JsonText | None] = field(default_factory=dict)
    holds: dict[str, Hold | None] = field(default_factory=dict)
    fleet: dict[str, str | None] = field(default_factory=dict)
    schedules: dict[str, Schedule | None] = field(default_factory=dict)
    scheduled: dict[str, JsonText] = field(default_factory=dict)  # by schedule: its new job
    published: list[tuple[str, Assignment]] = field(default_factory=list)
    revoked: list[str] = field(default_factory=list)  # tokens to void, unless already started
    stale: set[str] = field(default_factory=set)  # queues that hold entries with lapsed tokens
    deserted: set[str] = field(default_factory=set)  # private queues whose worker is gone
    signals: list[tuple[str, Signal]] = field(default_factory=list)
    receipts: list[tuple[str, str, str | None]] = field(default_factory=list)  # entry, job, error
    events: list[Event] = field(default_factory=list)
    erased: list[str] = field(default_factory=list)  # ids of jobs that are not in memory
    ended: list[JobRun] = field(default_factory=list)
    retired: list[JobRun] = field(default_factory=list)  # dropped from memory; their keys expire
    forgotten: list[tuple[JobRun, list[str], set[str]]] = field(default_factory=list)

    def forget(self, job: JobRun, nodes: set[NodeRun], fields: list[str], large: set[str]) -> None:
        """Delete the fields of nodes that have left their job, and these large outputs."""
        names = set(fields)
        self.added = [node for node in self.added if node not in nodes]
        self.changed = {node: None for node in self.changed if node not in nodes}
        self.values = [one for one in self.values if one[0] is not job or one[1] not in names]
        self.forgotten.append((job, fields, large))
