"""Events: the one vocabulary of the log, the live view, the SDK and the archive.

job.submitted  job.waiting  job.stalled  job.resumed  job.steered  job.archived
job.done  job.failed  job.cancelled  job.escalated
plan.added  route.chosen  strategy.switched  context.compressed  message.sent
guard.refused  filter.applied
node.started  node.progress  node.waiting  node.approved  node.rejected  node.answered
node.retrying  node.done  node.failed  node.interrupted  node.skipped  node.cancelled
lock.granted  lock.released  variable.set  model.used  text.delta  file.changed
node.continued  value.published
signal.received  webhook.queued  fleet.status  fleet.notice
"""

from dataclasses import dataclass

from pentabus.shared.plumbing.codec import Codec
from pentabus.shared.values import Json

ENDINGS = frozenset({"job.done", "job.failed", "job.cancelled", "job.escalated"})


@dataclass(slots=True)
class Event:
    type: str
    at: float  # seconds since the epoch, by Redis's clock
    job: str | None = None
    node: str | None = None
    action: str | None = None
    attempt: int | None = None
    worker: str | None = None
    seconds: float | None = None
    size: int | None = None  # of the output, in bytes
    text: str | None = None  # an error, a reason to wait, progress, or a model's words
    preview: str | None = None  # the start of the input (node.started) or of the output
    data: Json = None
    id: str | None = None  # its place in the job's stream, from which a reader can resume


EVENT: Codec[Event] = Codec(Event)
EVENTS: Codec[list[Event]] = Codec(list[Event])
