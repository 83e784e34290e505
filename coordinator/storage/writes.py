"""Turn a batch's effects into the Redis commands of its commit."""

from collections import defaultdict
from collections.abc import Iterator

from pentabus.coordinator.scheduler.effects import Effects
from pentabus.coordinator.scheduler.runs import JobRun, NodeRun
from pentabus.shared.events import EVENT
from pentabus.shared.handles import start_of
from pentabus.shared.keys import Keys
from pentabus.shared.messages import ASSIGNMENT, SIGNAL
from pentabus.shared.records import HOLD, JOB_RECORD, NODE_DEF, NODE_STATE, PRIVATE, SCHEDULE, SPEC
from pentabus.shared.redis.bus import RedisCommand, spread
from pentabus.shared.settings import Settings
from pentabus.shared.snapshot import summary
from pentabus.shared.values import dump, preview, shorten

_MOST_ENDINGS = "1000"
_EVENTS_KEPT, _EXCHANGES_KEPT = "2000", 200  # of a job whose workflow continues as new
_MOST_TURNS = 1000  # of a conversation
_LONGEST_REPLY = 32 * 1024
_MOST_CALLS = 30  # of one turn of a conversation
_LONGEST_CALL = 4000
_RETENTION_WHEN_FULL = 2  # seconds, for those who wait for a job to read its result
_EXPIRY_MS = "60000"  # streams of receipts and signals expire this long after their last entry
_REFUSAL_MS = "86400000"  # a page that was hidden may ask late


def commands_for(
    effects: Effects, keys: Keys, settings: Settings, now: float, full: bool = False
) -> Iterator[RedisCommand]:
    lease = settings.redis.lease_seconds * 1000
    for job in effects.admitted:
        yield "DEL", *keys.of_job(job.id)  # a refused job may have had this id
    for job in effects.resumed:
        yield "DEL", keys.result(job.id)
    for job in (back := effects.resumed + effects.revived):
        yield from (("PERSIST", key) for key in keys.of_job(job.id))
    yield from spread("SADD", keys.live, [job.id for job in effects.admitted + back])
    for job, fields, outputs in effects.forgotten:
        yield from spread("HDEL", keys.job(job.id), fields)
        yield from spread("HDEL", keys.outputs(job.id), sorted(outputs))
        yield "XTRIM", keys.events(job.id), "MAXLEN", "~", _EVENTS_KEPT
        yield "LTRIM", keys.exchanges(job.id), f"-{_EXCHANGES_KEPT}", "-1"
    for job, secrets in effects.secrets.items():
        yield "SET", keys.secrets(job.id), secrets
    yield from _job_writes(effects, keys)
    yield from _fleet_writes(effects, keys)
    for job, exchange in effects.exchanges:
        yield "RPUSH", keys.exchanges(job.id), exchange
    for event in effects.events:
        yield "EVENT", keys.events(event.job) if event.job else "", event.type, EVENT.encode(event)

    for queue in effects.deserted:
        yield "DEL", keys.queue(queue)
    for queue in effects.stale:
        yield "XTRIM", keys.queue(queue), "MINID", str(max(0, int(now * 1000 - lease)))
    deadline = str(int(now * 1000 + lease))
    tokens = (one.token for _, first in effects.published for one in (first, *(first.then or ())))
    yield from spread("ZADD", keys.leases, [word for one in tokens for word in (deadline, one)])
    for queue, assignment in effects.published:
        yield "XADD", keys.queue(queue), "*", "node", ASSIGNMENT.encode(assignment)
    for worker, signal in effects.signals:
        yield "XADD", keys.signals(worker), "*", "signal", SIGNAL.encode(signal)
    for worker in {worker for worker, _ in effects.signals}:
        yield "PEXPIRE", keys.signals(worker), _EXPIRY_MS
    for entry, id, error in effects.receipts:
        yield "XADD", keys.receipt(entry), "*", "job", id, *(("error", error) if error else ())
        yield "PEXPIRE", keys.receipt(entry), _REFUSAL_MS if error else _EXPIRY_MS

    for job in effects.ended:
        if job.ended:  # and not resumed in the same batch
            yield "SET", keys.result(job.id), _result(job)
            if job.record.secret_names:
                yield "DEL", keys.secrets(job.id)
            yield "XADD", keys.endings, "MAXLEN", "~", _MOST_ENDINGS, "*", "job", job.id
            if job.spec.conversation and not (job.record.refused or job.record.dry_run):
                key = keys.conversation(job.spec.conversation, job.spec.user)
                yield from _conversation_writes(job, key, settings.context.conversation_days)
    for job in effects.retired:
        seconds = settings.redis.retention_seconds
        if full and (job.record.archived or job.record.status == "cancelled"):
            seconds = min(seconds, _RETENTION_WHEN_FULL)
        retention = str(max(1, int(seconds * 1000)))
        yield "SREM", keys.live, job.id
        yield from (("PEXPIRE", key, retention) for key in keys.of_job(job.id))
    for id in (*effects.erased, *(job.id for job in effects.retired if job.record.deleted)):
        yield "UNLINK", *keys.of_job(id)


def _job_writes(effects: Effects, keys: Keys) -> Iterator[RedisCommand]:
    fields: defaultdict[JobRun, list[bytes | str]] = defaultdict(list)
    for job in effects.admitted:
        fields[job] += "spec", SPEC.encode(job.spec), "o:inputs", job.inputs
    for job in effects.admitted + effects.resumed:
        if job.private:
            fields[job] += "private", PRIVATE.encode(job.private)
    for job in effects.jobs:
        fields[job] += "job", JOB_RECORD.encode(job.record)
    for node in effects.added:
        fields[node.job] += "d:" + node.path, NODE_DEF.encode(node.definition)
    for node in effects.changed:
        if node.kind != "archive":
            fields[node.job] += "s:" + node.path, NODE_STATE.encode(node.state)
    for job, name, value in effects.values:
        fields[job] += name, value
    for job, words in fields.items():
        yield from spread("HSET", keys.job(job.id), words)


def _fleet_writes(effects: Effects, keys: Keys) -> Iterator[RedisCommand]:
    for (job, name), value in effects.variables.items():
        key = keys.job_variables(job.id) if job else keys.variables
        yield ("HDEL", key, name) if value is None else ("HSET", key, name, value)
    for id, hold in effects.holds.items():
        yield ("HSET", keys.locks, id, HOLD.encode(hold)) if hold else ("HDEL", keys.locks, id)
    for name, value in effects.fleet.items():
        yield ("HDEL", keys.fleet, name) if value is None else ("HSET", keys.fleet, name, value)
    for name, schedule in effects.schedules.items():
        if schedule:
            yield "HSET", keys.schedules, name, SCHEDULE.encode(schedule)
        else:
            yield from (("HDEL", key, name) for key in (keys.schedules, keys.scheduled))
    for name, text in effects.scheduled.items():
        yield "HSET", keys.scheduled, name, text


def _conversation_writes(job: JobRun, key: str, days: float) -> Iterator[RedisCommand]:
    output = job.root.output or "null"
    if len(output) > _LONGEST_REPLY:
        output = dump(shorten(output, _LONGEST_REPLY))
    work = [
        node for node in job.root.family.children if node.kind == "work" and node.state.started_at
    ]
    calls = [_call(node) for node in work[-_MOST_CALLS:]]
    about = {"job": job.id, "user": job.spec.user, "goal": job.spec.goal}
    turn = dump(about | {"status": job.record.status, "calls": calls})
    memos = ",".join(job.memos.values())
    yield "RPUSH", key, f'{turn[:-1]},"output":{output},"memos":[{memos}]}}'
    yield "LTRIM", key, f"-{_MOST_TURNS}", "-1"
    yield "PEXPIRE", key, str(max(1, int(days * 86_400_000)))


def _call(node: NodeRun) -> dict[str, str | None]:
    """A call as its conversation keeps it, with the start of its input and output as JSON text."""
    return {
        "id": node.path,
        "tool": node.spec.action or "group",
        "input": preview(node.state.frozen or dump(node.spec.input), _LONGEST_CALL),
        "output": shorten(start_of(node.output or "null"), _LONGEST_CALL),
        "error": None if node.output else shorten(node.state.error or "stopped", _LONGEST_CALL),
    }


def _result(job: JobRun) -> str:
    """The result without its nodes. The output is spliced in as JSON text, unparsed."""
    text = summary(job.record).model_dump_json(exclude={"nodes"})
    return text.replace('"output":null', f'"output":{job.root.output}', 1)
