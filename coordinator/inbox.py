"""Parse an inbox entry into a command. A malformed entry becomes a `Refuse`, and never raises."""

import re
from dataclasses import KW_ONLY, dataclass, field
from typing import Literal, TypeAlias

from pentabus.shared.documents import parse_document
from pentabus.shared.errors import InputError, describe
from pentabus.shared.jobs import claimed_id, parse_job
from pentabus.shared.limits import Limits
from pentabus.shared.messages import Private, Write
from pentabus.shared.plan import JOB_ID, VARIABLE, Budget, JobSpec
from pentabus.shared.plans.schedules import ScheduleSpec, draft
from pentabus.shared.plans.workflows import EVENT_NAME, LONGEST_NAME
from pentabus.shared.plumbing.validation import validate
from pentabus.shared.records import private_in
from pentabus.shared.values import Json, JsonText, dump, load, shorten

Verdict: TypeAlias = Literal["approve", "reject", "answer"]
_VERDICTS: tuple[Verdict, ...] = ("approve", "reject", "answer")
_LONGEST_TEXT = 1024 * 1024
_LONGEST_MESSAGE = 20_000  # characters


@dataclass(slots=True)
class Submit:
    job: str
    spec: JobSpec
    private: Private | None = None
    dry_run: bool = False


@dataclass(slots=True)
class Refuse:
    """A job that cannot be accepted. It ends as failed, so that its sender finds the reason."""

    job: str
    error: str
    was_job: bool = True  # false for a command, whose sender reads the error from its receipt


@dataclass(slots=True)
class ToJob:
    """A command to one job."""

    job: str
    _: KW_ONLY
    run: float | None = None  # when that job was submitted, since an id can be used again
    key: str | None = None  # of several commands with this key, only the first counts


@dataclass(slots=True)
class Cancel(ToJob):
    by: str | None = None
    force: bool = False  # its workflows do not clean up


@dataclass(slots=True)
class SkipTime(ToJob):
    pass


@dataclass(slots=True)
class Resume(ToJob):
    budget: Budget | None = None
    private: Private | None = None
    secrets: dict[str, str] = field(default_factory=dict, repr=False)
    failed: bool = False  # only the failures that a finished job continued past


@dataclass(slots=True)
class SendSignal(ToJob):
    name: str
    value: JsonText


@dataclass(slots=True)
class Steer(ToJob):
    text: str


@dataclass(slots=True)
class Decide(ToJob):
    node: str
    verdict: Verdict
    text: str | None = None
    by: str | None = None
    edit: dict[str, Json] | None = None  # the arguments that the approver has changed
    since: float | None = None  # when the request began, since a node can ask again


@dataclass(slots=True)
class SetVariable:
    write: Write
    job: str = ""


@dataclass(slots=True)
class ChangeSchedules:
    op: str  # add, replace, pause, resume, remove; or declare, with all those of the settings
    name: str = ""
    drafts: list[ScheduleSpec] = field(default_factory=list)
    job: str = ""


@dataclass(slots=True)
class Erase:
    jobs: list[str]
    user: str | None = None  # and this user's jobs, as far as the scheduler holds them
    job: str = ""


@dataclass(slots=True)
class Distil:
    queue: str  # of a process that closes, so that its conversations pause
    job: str = ""


Command: TypeAlias = (
    Submit | Refuse | Cancel | Resume | Decide | SendSignal | Steer | SetVariable | ChangeSchedules
    | SkipTime | Erase | Distil
)  # fmt: skip


def parse_entry(entry: str, fields: dict[bytes, bytes], limits: Limits) -> Command:
    document: Json = None
    try:
        if b"schedule" in fields:
            return _parse_schedule(fields, limits)
        if b"job" in fields:
            document = parse_document(fields[b"job"], limits)
        elif b"goal" in fields:
            document = {"goal": _text(fields, "goal")}
        else:
            return _parse_command(fields, limits)
        spec = parse_job(document, limits)
        return Submit(spec.id or entry, spec, private_in(fields), b"dry_run" in fields)
    except Exception as error:  # any error must fail only this entry
        reason, was_job = shorten(describe(error), 2000), b"job" in fields or b"goal" in fields
        if b"schedule" in fields:
            return Refuse(entry, reason, was_job=False)
        id = claimed_id(document, fields.get(b"job", b""), fields.get(b"id", b""))
        return Refuse(id or entry, reason, was_job)


def _parse_command(fields: dict[bytes, bytes], limits: Limits) -> Command:
    by, key, run = _text(fields, "by"), _text(fields, "key"), _time(fields, "run")
    if len(key or "") > LONGEST_NAME:
        raise InputError(f"a key, or an event's id, may have {LONGEST_NAME} characters")
    if job := _text(fields, "cancel"):
        return Cancel(job, by, b"force" in fields, run=run)
    if job := _text(fields, "skip_time"):
        return SkipTime(job)
    if job := _text(fields, "resume"):
        asked = parse_document(fields.get(b"budget", b"{}"), limits)
        budget = validate(Budget, asked, "budget") if asked else None
        secrets = validate(JobSpec, {"secrets": _document(fields, "secrets", limits)}).secrets
        return Resume(
            job, budget, private_in(fields), secrets, b"failed" in fields, run=run, key=key
        )
    if job := _text(fields, "signal"):
        event = _text(fields, "name") or ""
        if not re.fullmatch(EVENT_NAME, event) or len(event) > LONGEST_NAME:
            raise InputError("a signal needs a name of up to 200 letters, digits and _ . @ = + -")
        _text(fields, "value")  # refuses one that is too long
        return SendSignal(job, event, dump(_document(fields, "value", limits)), run=run, key=key)
    if job := _text(fields, "steer"):
        if not (message := _text(fields, "text") or "").strip() or len(message) > _LONGEST_MESSAGE:
            raise InputError(f"steer needs a text, of up to {_LONGEST_MESSAGE:,} characters")
        return Steer(job, message, run=run, key=key)
    for verdict in _VERDICTS:
        if job := _text(fields, verdict):
            text = _text(fields, "text" if verdict == "answer" else "reason")
            edit = _document(fields, "input", limits) if verdict == "approve" else None
            if not isinstance(edit, dict | None):
                raise InputError("input must be an object, of the arguments to change")
            node, since = _text(fields, "node") or "", _time(fields, "since")
            return Decide(job, node, verdict, text, by, edit, since, run=run)
    if _text(fields, "erase"):
        ids = _document(fields, "erase", limits)
        if not isinstance(ids, list) or not all(JOB_ID.fullmatch(id) for id in map(str, ids)):
            raise InputError("erase takes a list of jobs' ids")
        return Erase(list(map(str, ids)), _text(fields, "user"))
    if queue := _text(fields, "distil"):
        return Distil(queue)
    if name := _text(fields, "unset"):
        return SetVariable(Write("fleet", name.removeprefix("fleet."), "unset"))
    if name := _text(fields, "set"):
        if not VARIABLE.fullmatch(name):
            raise InputError(
                f'"{shorten(name, 80)}" is no variable name: use letters, digits and _'
            )
        value = dump(parse_document(fields.get(b"value", b""), limits))
        return SetVariable(Write("fleet", name.removeprefix("fleet."), "set", value))
    raise InputError(
        "an inbox entry needs one of the fields job, goal, cancel, resume, approve, reject, "
        "answer, signal, steer, set, unset or schedule"
    )


def _parse_schedule(fields: dict[bytes, bytes], limits: Limits) -> ChangeSchedules:
    op, name = _text(fields, "schedule"), _text(fields, "name") or ""
    if op in ("add", "replace"):
        job = parse_job(parse_document(fields.get(b"job", b""), limits), limits)
        cron, timezone = _text(fields, "cron") or "", _text(fields, "timezone") or "UTC"
        return ChangeSchedules(op, name, [draft(name, cron, timezone, job, limits)])
    if op == "declare":
        drafts = [validate(ScheduleSpec, one) for one in load(fields[b"all"])]
        return ChangeSchedules(op, name, drafts)
    if op in ("pause", "resume", "remove"):
        return ChangeSchedules(op, name)
    raise InputError("schedule takes add, replace, pause, resume or remove")


def _text(fields: dict[bytes, bytes], name: str) -> str | None:
    if (value := fields.get(name.encode())) is None:
        return None
    if len(value) > _LONGEST_TEXT:
        raise InputError(f"the field {name} is longer than {_LONGEST_TEXT:,} bytes")
    try:
        return value.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"the field {name} is not UTF-8 text") from None


def _time(fields: dict[bytes, bytes], name: str) -> float | None:
    try:
        return float(fields[name.encode()]) if name.encode() in fields else None
    except ValueError:
        raise InputError(f"the field {name} must be a time, in seconds since the epoch") from None


def _document(fields: dict[bytes, bytes], name: str, limits: Limits) -> Json:
    return parse_document(fields.get(name.encode(), b""), limits)
