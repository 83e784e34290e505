"""Schedules: the rules on the pure scheduler with a clock that the test sets, then on Redis."""

import asyncio
import json
from dataclasses import replace

import pytest

from pentabus.client import AsyncClient
from pentabus.coordinator.inbox import parse_entry
from pentabus.coordinator.process import Coordinator
from pentabus.coordinator.scheduler.core import Scheduler
from pentabus.shared.catalog import ToolSpec
from pentabus.shared.errors import InputError, SettingsError
from pentabus.shared.records import SCHEDULE
from tests.front.commandline import CommandLine
from tests.support.tools import echo, say

HOUR, DAY = 3600, 86_400
RARE = "0 0 29 2 *"
JOB = {"id": "ignored", "plan": [say("a", "${{ inputs.n }}")], "inputs": {"n": 1}, "archive": False}


class Leader:
    """A scheduler whose time starts in 1970, and which is replaced after every commit."""

    def __init__(self, settings):
        self.settings, self.stored, self.jobs = settings, {}, {}
        self.scheduler = Scheduler(settings, 1)

    def send(self, now, **fields):
        words = {name.encode(): value.encode() for name, value in fields.items()}
        command = parse_entry("1-1", words, self.settings.limits)
        self.scheduler.command("1-1", command, now, receipt=True)
        return self.commit(now).receipts[0][2]

    def add(self, now, cron="0 * * * *", op="add"):
        return self.send(now, schedule=op, name="s", cron=cron, job=json.dumps(JOB))

    def fired(self, now, *, ends=True):
        self.scheduler.fire(now)
        ids = [job.id for job in self.commit(now).admitted]
        for id in ids if ends else ():
            self.send(now, cancel=id)
        return ids

    def commit(self, now):
        effects = self.scheduler.flush(now)
        self.stored |= {k: one and SCHEDULE.encode(one) for k, one in effects.schedules.items()}
        self.jobs |= effects.scheduled
        stored = map(SCHEDULE.decode, filter(None, self.stored.values()))
        self.scheduler.restore_schedules(stored, dict(self.jobs))
        return effects


@pytest.fixture
def leader(configure):
    leader = Leader(configure())
    assert leader.add(0) is None
    return leader


def test_each_time_fires_once(leader):
    moments = [HOUR - 0.001, HOUR, HOUR, HOUR + 1, 2 * HOUR + 1]
    fired = [leader.fired(now) for now in moments]
    assert fired == [[], ["s@19700101T0100Z"], [], [], ["s@19700101T0200Z"]]


def test_missed_times_make_one_run_named_for_the_first(leader):
    assert leader.fired(5.5 * HOUR) == ["s@19700101T0100Z"]
    assert leader.fired(5.9 * HOUR) == []
    assert leader.fired(6 * HOUR) == ["s@19700101T0600Z"]


def test_a_time_is_skipped_while_the_last_run_has_not_ended(leader):
    [slow] = leader.fired(HOUR, ends=False)
    assert leader.fired(2 * HOUR) == leader.fired(3 * HOUR) == []
    assert SCHEDULE.decode(leader.stored["s"]).skipped == 2
    leader.send(3.5 * HOUR, cancel=slow)
    assert leader.fired(3.5 * HOUR) == []
    assert leader.fired(4 * HOUR) == ["s@19700101T0400Z"]


def test_a_clock_that_is_set_back_repeats_nothing_even_after_a_pause(leader):
    assert leader.fired(HOUR) and leader.fired(2 * HOUR)
    leader.send(0.5 * HOUR, schedule="pause", name="s")
    leader.send(0.5 * HOUR, schedule="resume", name="s")
    assert leader.fired(HOUR) == leader.fired(2 * HOUR) == []
    assert leader.fired(3 * HOUR) == ["s@19700101T0300Z"]


def test_a_clock_that_was_a_year_ahead_does_not_silence_it_for_a_year(leader):
    assert leader.fired(365 * DAY)
    assert leader.fired(1.5 * HOUR) == []
    assert leader.fired(2 * HOUR) == ["s@19700101T0200Z"]


def test_times_during_a_pause_are_not_made_up_and_a_removed_one_is_silent(leader):
    leader.send(1, schedule="pause", name="s")
    assert leader.fired(HOUR) == []
    leader.send(2.5 * HOUR, schedule="resume", name="s")
    assert leader.fired(2.5 * HOUR) == []
    assert leader.fired(3 * HOUR) == ["s@19700101T0300Z"]
    leader.send(3 * HOUR, schedule="remove", name="s")
    assert leader.fired(4 * HOUR) == []


def test_a_bad_command_is_refused_and_changes_nothing(leader):
    before = dict(leader.stored)
    assert "replace it, or remove it" in leader.add(1, "5 * * * *")
    assert "five fields" in leader.add(1, "daily", "replace")
    assert 'no schedule "t"' in leader.send(1, schedule="pause", name="t")
    assert "takes add, replace" in leader.send(1, schedule="stop", name="s")
    assert leader.send(1, schedule="add", name="t", cron="@daily", job="{")
    assert leader.stored == before
    assert leader.add(1, "5 * * * *", "replace") is None
    assert leader.fired(300) == ["s@19700101T0005Z"]


class Started:
    """A Coordinator on this loop, with the events that it has committed."""

    def __init__(self, settings):
        self.events = []
        self.coordinator = Coordinator(settings, self.events.extend)
        self.task = asyncio.create_task(self.coordinator.run())

    async def saw(self, words):
        while not any(words in f"{event.type} {event.text}" for event in self.events):
            assert not self.task.done(), self.task.exception()
            await asyncio.sleep(0.01)
        return self

    async def stop(self):
        self.coordinator.stop()
        await self.task


async def test_a_run_missed_while_all_was_down_fires_once_through_restart_and_takeover(
    configure, fleet, tmp_path
):
    (tmp_path / "job.yaml").write_text(json.dumps(JOB))
    sections = {
        "schedules": {"s": {"cron": RARE, "job": "job.yaml", "inputs": {"n": 7}}},
        "redis": {"lease_seconds": 2},
    }
    settings = configure(**sections)
    await (await Started(settings).saw("is set to")).stop()
    async with AsyncClient(settings=settings) as client:
        overdue = replace((await client.schedules())[0], next_at=60)
        await client.redis.call("HSET", client.redis.keys.schedules, "s", SCHEDULE.encode(overdue))

    first = await Started(settings).saw("job.submitted")
    second = await Started(settings).saw("stands by")
    await first.stop()
    await second.saw("fleet.status")  # it follows a look at the schedules
    await second.stop()
    submitted = [e.job for e in first.events + second.events if e.type == "job.submitted"]
    assert submitted == ["s@19700101T0001Z"]

    client = await fleet([echo], ["executor"], **sections)
    assert (await client.job(submitted[0]).wait()).output == 7
    assert [(one.last_job, one.skipped) for one in await client.schedules()] == [(*submitted, 0)]


async def test_the_settings_own_their_schedules_but_a_pause_outlasts_a_restart(configure):
    kept, dropped = ({name: {"cron": RARE, "goal": "Go"}} for name in ("kept", "dropped"))
    first = await Started(configure(schedules=kept | dropped)).saw("is set to")
    async with AsyncClient(settings=configure()) as client:
        await client.add_schedule("added", RARE, "Go")
        await client.pause_schedule("kept")
        with pytest.raises(InputError, match="comes from the settings"):
            await client.remove_schedule("kept")
        await first.stop()
        await (await Started(configure(schedules=kept)).saw("is removed")).stop()
        left = [(one.name, one.paused) for one in await client.schedules()]
    assert left == [("added", False), ("kept", True)]


async def test_those_of_the_settings_return_when_redis_comes_back_empty(configure):
    started = await Started(configure(schedules={"s": {"cron": RARE, "goal": "Go"}})).saw("set to")
    started.events.clear()
    async with AsyncClient(settings=configure()) as client:
        redis = client.redis
        await redis.call("DEL", *await redis.call("KEYS", redis.keys.prefix + "*"))
        await (await started.saw("is set to")).stop()
        assert [one.name for one in await client.schedules()] == ["s"]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"cron": RARE, "job": "gone.yaml"}, r"schedules\.s: .*gone\.yaml"),
        ({"cron": RARE}, "either a job's file"),
        ({"cron": "8:00", "goal": "Go"}, "five fields"),
    ],
)
def test_a_fault_in_the_settings_stops_the_coordinator_at_its_start(configure, entry, message):
    with pytest.raises((InputError, SettingsError), match=message):
        Coordinator(configure(schedules={"s": entry}))


def test_the_command_adds_pauses_lists_and_removes_with_no_fleet_up(configure, tmp_path):
    cli, redis = CommandLine(tmp_path), configure().redis
    cli.settings(redis={"url": redis.url, "namespace": redis.namespace})
    try:
        job = cli.write("job.json", JOB)
        added = cli("schedule", "add", "s", job, "--cron", RARE, "--timezone", "Asia/Tokyo")
        assert "-02-29 00:00 JST" in added.stdout and "nothing fires" in added.stderr
        cli("schedule", "pause", "s")
        assert cli("schedule").stdout.split()[-2:] == ["Asia/Tokyo", "paused"]
        assert cli("schedule", "remove", "s").stdout == "schedule s removed\n"
    finally:
        cli.close()


def test_a_run_has_the_date_of_its_schedules_time_zone(configure):
    leader = Leader(configure())
    job = json.dumps(JOB)
    leader.send(DAY, schedule="add", name="s", cron="0 7 * * *", timezone="Asia/Shanghai", job=job)
    leader.scheduler.set_catalog({"say": ToolSpec("say"), "echo": ToolSpec("echo")})
    leader.scheduler.fire(now := DAY + 23 * HOUR)  # 1970-01-02 in UTC
    [(_, assignment)] = leader.scheduler.flush(now).published
    assert str(assignment.day) == "1970-01-03"
