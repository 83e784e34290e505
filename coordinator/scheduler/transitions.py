"""The state machines of nodes and jobs. No other file assigns a status.

A node:

    +---------+       wait        +---------+   start, expand   +---------+
    | waiting | <---------------- | pending | ----------------> | running |
    |         | ----------------> |         | <---------------- |         |
    +---------+       grant       +---------+      requeue      +---------+
         |                          |     ^                          |
         | fail,     succeed, fail, |     | resume    succeed, fail, |
         | skip,       skip, cancel |     | (not       skip, cancel, |
         | cancel                   |     | if done)       interrupt |
         v                          v     |                          v
    +---------------------------------------------------------------------+
    |         done,  failed,  skipped,  cancelled  or  interrupted        |
    +---------------------------------------------------------------------+

A node waits for a time, a message, an answer, approval or locks. A pending node can end without
running, as when its `when` is false. A node that has expanded stays `running` until its last child
has ended. A call that finishes after a cancel moves from `cancelled` to `done`.

A job is `running`, or `waiting` while any node waits for a person. It ends as `done`, `failed`,
`cancelled` or `escalated`, and the last three can be resumed. `redo` reopens a job that is done,
and the groups in it, for the failures that they continued past.

The statuses themselves are declared in `shared/result.py`.
"""

from typing import Literal, TypeAlias

from pentabus.coordinator.scheduler.runs import JobRun, NodeRun
from pentabus.shared.result import JobStatus, NodeStatus

NodeEvent: TypeAlias = Literal[
    "wait", "grant", "start", "expand", "requeue", "succeed", "fail", "skip", "interrupt", "cancel",
    "resume", "redo",
]  # fmt: skip
JobEvent: TypeAlias = Literal[
    "pause", "unpause", "succeed", "fail", "cancel", "escalate", "resume", "redo"
]

# For each event: the statuses in which it may happen, and the status that it leads to.
NODE_TRANSITIONS: dict[NodeEvent, tuple[set[NodeStatus], NodeStatus]] = {
    "wait": ({"pending", "waiting"}, "waiting"),
    "grant": ({"pending", "waiting"}, "pending"),
    "start": ({"pending"}, "running"),
    "expand": ({"pending", "running"}, "running"),
    "requeue": ({"pending", "running"}, "pending"),
    "succeed": ({"pending", "running", "cancelled"}, "done"),
    "fail": ({"pending", "waiting", "running"}, "failed"),
    "skip": ({"pending", "waiting", "running"}, "skipped"),
    "interrupt": ({"running"}, "interrupted"),
    "cancel": ({"pending", "waiting", "running"}, "cancelled"),
    "resume": ({"pending", "failed", "skipped", "interrupted", "cancelled"}, "pending"),
    "redo": ({"done"}, "pending"),
}
JOB_TRANSITIONS: dict[JobEvent, tuple[set[JobStatus], JobStatus]] = {
    "pause": ({"running"}, "waiting"),
    "unpause": ({"waiting"}, "running"),
    "succeed": ({"running"}, "done"),
    "fail": ({"running"}, "failed"),
    "cancel": ({"running"}, "cancelled"),
    "escalate": ({"running"}, "escalated"),
    "resume": ({"failed", "cancelled", "escalated"}, "running"),
    "redo": ({"done"}, "running"),
}


class TransitionError(RuntimeError):
    """A bug in the scheduler: an event came in a status that does not allow it."""


def move_node(node: NodeRun, event: NodeEvent) -> None:
    allowed, status = NODE_TRANSITIONS[event]
    if node.state.status not in allowed:
        name = f"{node.job.id}/{node.path}"
        raise TransitionError(f'node {name} is {node.state.status}, so "{event}" cannot happen')
    node.state.status = status


def move_job(job: JobRun, event: JobEvent) -> None:
    allowed, status = JOB_TRANSITIONS[event]
    if job.record.status not in allowed:
        raise TransitionError(f'job {job.id} is {job.record.status}, so "{event}" cannot happen')
    job.record.status = status
