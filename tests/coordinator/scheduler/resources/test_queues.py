"""Which ready nodes are published, and how many."""

import json

from pentabus.coordinator.inbox import parse_entry
from pentabus.coordinator.scheduler.core import Scheduler
from pentabus.shared.catalog import ToolSpec
from pentabus.shared.messages import Done, Report, Started, Wait, WorkerInfo
from pentabus.shared.settings import Settings
from tests.support.tools import say


def scheduler_with(slots, **plans):
    scheduler = Scheduler(Settings(), 1)
    scheduler.set_catalog({"echo": ToolSpec("echo")})
    scheduler.set_workers([WorkerInfo("w", ["executor"], {"executor": slots})])
    for id, plan in plans.items():
        submit(scheduler, id, plan)
    return scheduler


def submit(scheduler, id, plan, **more):
    fields = {b"job": json.dumps({"id": id, "plan": plan, **more}).encode()}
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


def test_a_higher_priority_goes_first_and_starves_nobody():
    scheduler, order = scheduler_with(1), []
    for id, priority in [("low", -1), ("usual", 0), ("high", 5)]:
        submit(scheduler, id, wide(100), priority=priority)
    while len(order) < 20:
        [assignment] = published(scheduler, len(order))
        order.append(assignment.job)
        scheduler.receive("w", Started(assignment.token), len(order))
        scheduler.receive("w", Report(assignment.token, Done()), len(order) + 0.5)
    assert order == ["high"] * 9 + ["low"] + ["high"] * 9 + ["usual"]


def test_a_tools_rate_lets_so_many_through_in_a_minute():
    scheduler = scheduler_with(8, a=wide(5))
    for assignment in published(scheduler):
        scheduler.receive("w", Report(assignment.token, Wait(rate=("echo", 2))), 0)
    through = {}
    for now in (0, 59, 61, 120, 122):
        scheduler.review(now)
        through[now] = [assignment.path for assignment in published(scheduler, now)]
    assert through == {0: ["n0", "n1"], 59: [], 61: ["n2", "n3"], 120: [], 122: ["n4"]}


def test_a_job_that_ends_in_a_batch_is_known_to_the_rest_of_it():
    scheduler = scheduler_with(0)
    submit(scheduler, "j", wide(1), archive=False)
    scheduler.flush(0)
    again = json.dumps({"id": "j", "plan": wide(1), "archive": False}).encode()
    for fields in ({b"cancel": b"j"}, {b"job": again}, {b"resume": b"j"}):
        scheduler.command("2-0", parse_entry("2-0", fields, Settings().limits), 1, receipt=True)
    effects = scheduler.flush(1)
    assert ([error for *_, error in effects.receipts], effects.retired) == ([None] * 3, [])
    assert list(scheduler.state.jobs["j"].nodes) == ["", "n0"]
