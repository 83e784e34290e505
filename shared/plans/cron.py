"""When a cron expression next comes due in a time zone.

croniter is given wall-clock times alone, and the zone is applied here: with a zone, it yields a
fixed time twice on the night that the clocks go back.
"""

import re
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo, available_timezones

from pentabus.shared.errors import InputError, suggest
from pentabus.shared.values import shorten

# croniter would draw `R` afresh at each call, and take `5-5` for `*`.
_MISREAD = re.compile(r"(?i)\br\b|\b(\w+)-\1\b")


def following(cron: str, timezone: str, after: float) -> float:
    """Return the first time later than `after`, in seconds since the epoch.

    A time that daylight saving skips fires at the end of the gap, and one that it repeats fires
    once. But an expression that matches every hour keeps its interval through both changes.
    """
    from croniter import CroniterBadDateError, CroniterError, croniter

    zone = _zone(timezone)
    start = datetime.fromtimestamp(after, zone).replace(tzinfo=None)
    first, second = _instants(start, zone)
    try:
        if len(cron.split()) != (1 if cron.startswith("@") else 5) or _MISREAD.search(cron):
            raise CroniterError
        walls = croniter(cron, start - timedelta(seconds=second - first))
        hourly = walls.expanded[1] == ["*"]
        repeats: list[float] = []
        while True:
            wall = walls.get_next(datetime)
            first, second = _instants(wall, zone)
            if hourly and second < first:
                continue
            while second < first:  # this time does not exist
                wall += timedelta(minutes=1)
                first, second = _instants(wall, zone)
            if hourly and second > after:
                repeats.append(second)
            if first > after:
                return min([first, *repeats])
    except CroniterBadDateError:
        raise InputError(f'the cron expression "{cron}" never comes due') from None
    except ValueError:
        raise InputError(
            f'"{shorten(cron, 80)}" is no cron expression: give five fields, '
            'minute hour day month weekday, such as "0 8 * * mon-fri"'
        ) from None


def _instants(wall: datetime, zone: ZoneInfo) -> tuple[float, float]:
    """Convert a wall-clock time twice: with the UTC offset before a clock change, and after it."""
    before, after = (wall.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1))
    return before, after


def _zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        known = available_timezones()
        cities = (z for z in sorted(known) if z.lower().endswith(f"/{name.lower()}"))
        hint = suggest(next(cities, name), known)
        hint = hint if hint.endswith("?") else "; give a name such as Europe/Berlin"
        raise InputError(f'there is no time zone "{shorten(name, 80)}"{hint}') from None
