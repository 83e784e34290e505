"""Which ready nodes are published, and how many."""

import json

from pentabus.coordinator.inbox import parse_entry
from pentabus.coordinator.scheduler.core import Scheduler
from pentabus.shared.catalog import ToolSpec
from pentabus.shared.messages import Done, Report, Started, WorkerInfo
from pentabus.shared.settings import Settings
from tests.support.tools import say


def scheduler_with(slots, **plans):
    scheduler = Scheduler(Settings(), 1)
    scheduler.set_catalog({"echo": ToolSpec("echo")})
    scheduler.set_workers([WorkerInfo("w", ["executor"], {"executor": slots})])
    for id, plan in plans.items():
        submit(scheduler, id, plan)
    return scheduler


def submit(scheduler, id, plan):
    fields = {b"job": json.dumps({"id": id, "plan": plan}).encode()}
    scheduler.command("1-0", parse_entry("1-0", fields, Settings().limits), 0)


def published(scheduler, now=0):
    return [assignment for _, assignment in scheduler.flush(now).published]


def wide(count):
    return [say(f"n{i}") for i in range(count)]


def test_jobs_take_turns_at_the_free_slots():
    scheduler = scheduler_with(4, a=wide(100), b=wide(100))
    assert [assignment.job for assignment in published(scheduler)] == [*"abab"]
    assert published(scheduler) == []


def test_the_node_with_the_longest_path_ahead_goes_first():
    plan = [say("leaf"), say("head"), say("tail", depends_on="head")]
    assert [assignment.path for assignment in published(scheduler_with(1, a=plan))] == ["head"]


def test_a_small_job_gets_the_next_slot_that_a_slow_huge_one_frees():
    scheduler = scheduler_with(2, huge=wide(1000))
    running = published(scheduler)
    for assignment in running:
        scheduler.receive("w", Started(assignment.token), 0)
    submit(scheduler, "small", [say("a")])
    assert published(scheduler) == []
    scheduler.receive("w", Report(running[0].token, Done()), 60)
    assert [assignment.job for assignment in published(scheduler, 60)] == ["small"]
