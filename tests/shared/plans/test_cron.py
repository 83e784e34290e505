"""When cron expressions come due, on ordinary days and when the clocks change."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from pentabus.shared.errors import InputError
from pentabus.shared.plans.cron import following


def times(cron, zone, start, count):
    at, found = datetime.fromisoformat(start).timestamp(), []
    for _ in range(count):
        at = following(cron, zone, at)
        found.append(f"{datetime.fromtimestamp(at, ZoneInfo(zone)):%m-%d %H:%M%z}")
    return " ".join(found)


SPRING, AUTUMN = "2026-03-29T01:10+01:00", "2026-10-25T01:40+02:00"


@pytest.mark.parametrize(
    ("cron", "start", "expected"),
    [
        ("0 8 * * MON", SPRING, "03-30 08:00+0200 04-06 08:00+0200"),
        ("0 0 L * *", SPRING, "03-31 00:00+0200 04-30 00:00+0200"),
        ("0 0 1 * fri", SPRING, "04-01 00:00+0200 04-03 00:00+0200"),
        ("0 0 * * 5#3", SPRING, "04-17 00:00+0200 05-15 00:00+0200"),
        ("@daily", AUTUMN, "10-26 00:00+0100 10-27 00:00+0100"),
        ("30 2 * * *", SPRING, "03-29 03:00+0200 03-30 02:30+0200"),
        ("0,30 2,3 * * *", SPRING, "03-29 03:00+0200 03-29 03:30+0200"),
        ("20 * * * *", SPRING, "03-29 01:20+0100 03-29 03:20+0200"),
        ("30 2 * * *", AUTUMN, "10-25 02:30+0200 10-26 02:30+0100"),
        ("20 * * * *", AUTUMN, "10-25 02:20+0200 10-25 02:20+0100"),
    ],
)
def test_the_next_two_times_in_berlin(cron, start, expected):
    assert times(cron, "Europe/Berlin", start, 2) == expected


@pytest.mark.parametrize(
    ("zone", "day"),
    [
        ("America/New_York", "2026-03-08"),
        ("America/New_York", "2026-11-01"),
        ("America/Santiago", "2026-09-06"),  # at midnight
        ("America/Santiago", "2026-04-05"),
        ("Australia/Lord_Howe", "2026-10-04"),  # by half an hour
        ("Australia/Lord_Howe", "2026-04-05"),
        ("Pacific/Apia", "2011-12-30"),  # the whole day was left out
    ],
)
@pytest.mark.parametrize("hours", ["*", "0,1,2,23"])
def test_it_agrees_with_watching_the_clock_minute_by_minute(zone, day, hours):
    def matches(wall):
        return wall.minute in (0, 45) and (hours == "*" or wall.hour in (0, 1, 2, 23))

    start = int(datetime.fromisoformat(f"{day}T00:00Z").timestamp()) - 86_400
    minutes, due, latest = range(start, start + 3 * 86_400, 60), [], None
    for at in minutes:
        wall = datetime.fromtimestamp(at, ZoneInfo(zone)).replace(tzinfo=None)
        news = int((wall - (latest or wall)).total_seconds()) // 60  # times never shown before
        shown = [wall - timedelta(minutes=back) for back in range(1 if hours == "*" else news)]
        due += [at] * any(map(matches, shown))
        latest = max(wall, latest or wall)

    for after in range(start, due[-1], 29 * 60 + 30):
        assert following(f"0,45 {hours} * * *", zone, after) == next(t for t in due if t > after)


@pytest.mark.parametrize(
    ("cron", "zone", "message"),
    [
        ("0 8 * *", "UTC", "give five fields"),
        ("* * * * * *", "UTC", "give five fields"),
        ("61 * * * *", "UTC", "no cron expression"),
        ("@reboot", "UTC", "no cron expression"),
        ("R * * * *", "UTC", "no cron expression"),
        ("0 0 * * mon-mon", "UTC", "no cron expression"),
        ("0 0 30 2 *", "UTC", "never comes due"),
        ("0 8 * * *", "berlin", 'did you mean "Europe/Berlin"'),
        ("0 8 * * *", "Europe", "no time zone"),
        ("0 8 * * *", "", "no time zone"),
    ],
)
def test_a_fault_is_named(cron, zone, message):
    with pytest.raises(InputError, match=message):
        following(cron, zone, 0)
