"""Change and fire cron schedules. One commit admits a run and moves `next_at`: none fires twice."""

from collections.abc import Iterator
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from pentabus.coordinator.inbox import ChangeSchedules, Command, Submit, parse_entry
from pentabus.coordinator.scheduler.state import State
from pentabus.shared.errors import InputError, suggest
from pentabus.shared.plans.cron import following
from pentabus.shared.plans.schedules import MOST_SCHEDULES, ScheduleSpec
from pentabus.shared.records import Schedule
from pentabus.shared.values import shorten

_WRONG_CLOCK_SECONDS = 86_400  # a clock that goes back by more than this had been wrong


def change(state: State, command: ChangeSchedules) -> None:
    if command.op == "declare":
        _declare(state, command.drafts)
    elif command.op in ("add", "replace"):
        _add(state, command.drafts[0], replace=command.op == "replace")
    elif (schedule := state.schedules.get(command.name)) is None:
        name = shorten(command.name, 80)
        raise InputError(f'there is no schedule "{name}"{suggest(name, state.schedules)}')
    elif command.op == "remove":
        _refuse_declared(schedule)
        _remove(state, schedule)
    elif schedule.paused != (command.op == "pause"):
        schedule.paused = not schedule.paused
        _set_next_time(state, schedule)
        _notice(state, schedule, "is paused" if schedule.paused else "is resumed")


def due(state: State) -> Iterator[tuple[str, Command]]:
    """Yield an entry's id and a job for each schedule whose time has come, or passed."""
    for schedule in state.schedules.values():
        if schedule.planned_at > state.now + _WRONG_CLOCK_SECONDS:
            schedule.planned_at = state.now
            _set_next_time(state, schedule)
            _notice(
                state, schedule, "is planned afresh: the clock has gone back by more than a day"
            )
        if (at := schedule.next_at) is None or at > state.now:
            continue
        _set_next_time(state, schedule)
        if (last := state.jobs.get(schedule.last_job or "")) and not last.ended:
            schedule.skipped += 1
            _notice(state, schedule, f"skips a run: {last.id} has not ended")
            continue
        entry, text = state.entry(), state.scheduled[schedule.name]
        command = parse_entry(entry, {b"job": text.encode()}, state.settings.limits)
        if isinstance(command, Submit):  # so that its "today" is that of the schedule's time zone
            command.spec.start_at = datetime.fromtimestamp(at, ZoneInfo(schedule.timezone))
        command.job = f"{schedule.name}@{datetime.fromtimestamp(at, UTC):%Y%m%dT%H%MZ}"
        schedule.last_job, schedule.last_at, schedule.skipped = command.job, state.now, 0
        yield entry, command


def _declare(state: State, drafts: list[ScheduleSpec]) -> None:
    names = {draft.name for draft in drafts}
    for schedule in list(state.schedules.values()):
        if schedule.declared and schedule.name not in names:
            _remove(state, schedule)
    for draft in drafts:
        _put(state, draft).declared = True


def _add(state: State, draft: ScheduleSpec, *, replace: bool) -> None:
    if existing := state.schedules.get(draft.name):
        _refuse_declared(existing)
        if not replace:
            raise InputError(f'there is a schedule "{draft.name}"; replace it, or remove it first')
    elif len(state.schedules) >= MOST_SCHEDULES:
        raise InputError(f"there may be {MOST_SCHEDULES:,} schedules at most; remove one first")
    _put(state, draft)


def _put(state: State, draft: ScheduleSpec) -> Schedule:
    """Create or update a schedule. If its timing is unchanged, a missed run is still due."""
    schedule = state.schedules.setdefault(draft.name, Schedule(draft.name, ""))
    state.out.schedules[draft.name] = schedule
    state.scheduled[draft.name] = state.out.scheduled[draft.name] = draft.job
    if (schedule.cron, schedule.timezone) != (draft.cron, draft.timezone):
        schedule.cron, schedule.timezone = draft.cron, draft.timezone
        _set_next_time(state, schedule)
        _notice(state, schedule, f"is set to {draft.cron} ({draft.timezone})")
    return schedule


def _remove(state: State, schedule: Schedule) -> None:
    del state.schedules[schedule.name], state.scheduled[schedule.name]
    state.out.schedules[schedule.name] = None
    state.out.scheduled.pop(schedule.name, None)
    _notice(state, schedule, "is removed")


def _set_next_time(state: State, schedule: Schedule) -> None:
    """The next time is after now, and after the last one even if the clock was set back."""
    state.out.schedules[schedule.name] = schedule
    schedule.next_at, schedule.planned_at = None, max(schedule.planned_at, state.now)
    try:
        if not schedule.paused:
            schedule.next_at = following(schedule.cron, schedule.timezone, schedule.planned_at)
    except InputError as error:  # this leader's host does not know the time zone
        schedule.paused = True
        _notice(state, schedule, f"is paused: {error}")


def _refuse_declared(schedule: Schedule) -> None:
    if schedule.declared:
        raise InputError(
            f'the schedule "{schedule.name}" comes from the settings; pause it, '
            "or change it there and restart the Coordinator"
        )


def _notice(state: State, schedule: Schedule, text: str) -> None:
    state.emit("fleet.notice", None, text=f'the schedule "{schedule.name}" {text}')
