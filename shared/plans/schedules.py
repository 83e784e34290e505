"""Validate a schedule and bundle it with its job, ready to send to the Coordinator."""

from pentabus.shared.errors import InputError, SettingsError
from pentabus.shared.jobs import check_job, parse_job, read_job, take_job
from pentabus.shared.limits import Limits
from pentabus.shared.plan import JobSpec
from pentabus.shared.plumbing.validation import validate
from pentabus.shared.settings import Settings
from pentabus.shared.settings.schedules import ScheduleName, Timing
from pentabus.shared.values import Json, JsonText

MOST_SCHEDULES = 1000
_LARGEST_JOB = 256 * 1024  # the Coordinator keeps every schedule's job in memory


class ScheduleSpec(Timing):
    name: ScheduleName
    job: JsonText


def draft(name: str, cron: str, timezone: str, job: JobSpec, limits: Limits) -> ScheduleSpec:
    check_job(job, limits)
    if job.secrets:
        raise InputError("a schedule would keep its job's secrets for ever; use toolbox.hosts")
    _, text = take_job(job.model_copy(update={"id": None}), limits)  # each run gets its own
    if len(text) > _LARGEST_JOB:
        raise InputError(
            f"a schedule's job may have {_LARGEST_JOB:,} bytes; let it read its data from a file"
        )
    return validate(ScheduleSpec, {"name": name, "cron": cron, "timezone": timezone, "job": text})


def declared(settings: Settings) -> list[Json]:
    """Read the jobs of the settings' schedules."""
    drafts, limits = [], settings.limits
    if len(settings.schedules) > MOST_SCHEDULES:
        raise SettingsError(f"schedules: there may be {MOST_SCHEDULES:,} at most")
    for name, entry in settings.schedules.items():
        try:
            if entry.job:
                job = read_job(settings.folder / entry.job.expanduser(), limits)
            else:
                job = parse_job({"goal": entry.goal}, limits)
            job.inputs = job.inputs | entry.inputs
            drafts.append(draft(name, entry.cron, entry.timezone, job, limits).model_dump())
        except InputError as error:
            raise SettingsError(f"schedules.{name}: {error}") from None
    return drafts
