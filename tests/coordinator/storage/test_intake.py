import json

from pentabus.coordinator.storage.intake import Intake
from pentabus.shared.limits import Limits

HUGE = (b"1-0", {b"job": json.dumps({"id": "huge", "goal": "x" * 600_000}).encode()})
SMALL = (b"2-0", {b"job": b'{"id": "small", "goal": "x"}'})
CANCEL = (b"3-0", {b"cancel": b"huge"})


def holding():
    intake = Intake(Limits(), {})
    assert intake.take([HUGE, SMALL], 0, busy=False) == []
    assert (intake.after, intake.patience(0, busy=False)) == ("1-0", 0)
    return intake


def entries(arrivals):
    return [arrival.entry for arrival in arrivals]


def test_a_huge_job_gives_way_until_the_fleet_is_idle():
    intake = holding()
    assert entries(intake.take([SMALL], 0, busy=False)) == ["2-0"]
    assert entries(intake.take([], 0.1, busy=True)) == []
    assert entries(intake.take([], 0.2, busy=False)) == ["1-0"]
    assert intake.after == "0"


def test_a_huge_job_gives_way_only_for_a_moment():
    assert entries(holding().take([SMALL], 0.5, busy=True)) == ["1-0"]


def test_a_command_does_not_overtake_the_job_that_it_names():
    intake = holding()
    assert entries(intake.take([SMALL, CANCEL], 0, busy=True)) == ["2-0"]
    assert entries(intake.take([CANCEL], 0, busy=True)) == ["1-0"]
