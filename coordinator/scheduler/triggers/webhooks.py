"""Queue webhook deliveries. Each is a job of its own, with one node that an Executor runs.

So a delivery is stored in the same commit as the event that it reports, and is retried and
recovered like any other node. A dead receiver cannot hold up the original job.
"""

from zlib import crc32

from pentabus.coordinator.scheduler import expansions
from pentabus.coordinator.scheduler.runs import JobRun, NodeRun
from pentabus.coordinator.scheduler.state import State
from pentabus.shared.messages import Failed
from pentabus.shared.plan import JobSpec
from pentabus.shared.records import DELIVERY, JobRecord
from pentabus.shared.snapshot import summary
from pentabus.shared.values import Json, dump, load, shown

_LARGEST_VALUE = 256 * 1024  # of an output, or of a waiting call's input
_LONGEST_PAUSE = 10 * 3600
_LONGEST_PAUSE_WHEN_CROWDED = 300


def ended(state: State, job: JobRun) -> None:
    if job.record.refused and state.unfinished >= state.settings.limits.inbox_backlog:
        return  # backpressure: a flood of refused jobs must not become a flood of deliveries
    output = job.root.output or "null"
    omitted = len(output) > _LARGEST_VALUE
    _send(state, job, {"omitted": omitted}, "null" if omitted else output)


def waiting(state: State, node: NodeRun) -> None:
    own = node.state
    given = own.frozen or dump(node.spec.input)
    omitted = len(given) > _LARGEST_VALUE
    call = {
        "node": node.path,
        "action": node.spec.action or "group",
        "input": None if omitted else shown(load(given)),
        "needs": own.needs,
        "reason": (own.wait and (own.wait.message or own.wait.approval)) or "",
    }
    _send(state, node.job, {"omitted": omitted, "waiting": [call]}, "null")


def pause(state: State, node: NodeRun, failure: Failed) -> float | None:
    """Return the seconds before a delivery's next try, or None to give it up.

    Deliveries count as unfinished jobs, so a dead receiver's must not fill the backlog for days.
    """
    tries = node.state.retries
    jitter = 1 + crc32(f"{node.job.id} {tries}".encode()) % 1000 / 5000
    seconds = max(min(3**tries / 4, _LONGEST_PAUSE) * jitter, failure.retry_after or 0)
    crowded = state.unfinished > state.settings.limits.inbox_backlog / 2
    return None if crowded and seconds > _LONGEST_PAUSE_WHEN_CROWDED else float(seconds)


def _send(state: State, job: JobRun, fields: dict[str, Json], output: str) -> None:
    if job.record.dry_run:
        return
    id = job.record.delivery = f"{job.id[:160]}.webhook-{state.token()}"
    state.touch_job(job)
    state.emit("webhook.queued", job, text=id)
    result = summary(job.record).model_dump(mode="json", exclude={"nodes", "output", "note"})
    body = dump({"event": f"job.{job.record.status}", "at": state.now} | result | fields)
    inputs = f'{{"url":{dump(job.spec.webhook)},"body":{body[:-1]},"output":{output}}}}}'

    record = JobRecord(id, state.entry(), state.now, checked=True)
    root = expansions.add_job(
        state, JobRun(record, JobSpec(archive=False, user=job.spec.user), inputs, job.private)
    )
    expansions.add_runtime_node(state, root, "webhook", {"job": job.id})
    root.group.take_output_from(DELIVERY)
    state.agenda.append(root)
