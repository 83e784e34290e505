import json

from pentabus.coordinator.storage.intake import Intake
from pentabus.shared.limits import Limits
from tests.support.processes import until

HUGE = (b"1-0", {b"job": json.dumps({"id": "huge", "goal": "x" * 600_000}).encode()})
SMALL = (b"2-0", {b"job": b'{"id": "small", "goal": "x"}'})
CANCEL = (b"3-0", {b"cancel": b"huge"})
CANCEL_LIVE = (b"4-0", {b"cancel": b"live"})


def entries(arrivals):
    return [arrival.entry for arrival in arrivals]


def test_a_huge_job_gives_way_until_the_fleet_is_idle():
    intake = Intake(Limits(), {}, set())
    assert entries(intake.take([HUGE, SMALL], 1, busy=False)) == ["2-0"]
    assert intake.after == "2-0"
    assert entries(intake.take([], 1, busy=True)) == []
    assert entries(until(lambda: intake.take([], 1, busy=False))) == ["1-0"]
    assert intake.after == "0"


def test_a_huge_job_gives_way_only_for_a_moment():
    intake, clock = Intake(Limits(), {}, set()), iter(range(1, 10_000))
    intake.take([HUGE], 1, busy=True)
    assert entries(until(lambda: intake.take([], next(clock), busy=True))) == ["1-0"]


def test_a_command_does_not_overtake_the_job_that_it_may_name():
    intake = Intake(Limits(), {}, {"live"})
    assert entries(intake.take([HUGE, SMALL, CANCEL, CANCEL_LIVE], 1, busy=True)) == ["2-0", "4-0"]
    assert entries(until(lambda: intake.take([], 1, busy=False))) == ["1-0"]
    assert entries(intake.take([], 1, busy=True)) == ["3-0"]
