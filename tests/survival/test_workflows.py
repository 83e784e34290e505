"""Workflows lose their processes. The model is scripted; the agent libraries are the real ones."""

import time

from pentabus.testing import Calls, ScriptedModel
from tests.support.processes import PATIENCE, until


def test_a_sleep_and_an_early_event_outlast_every_process(rig, redis_url):
    rig.connect(redis_url, toolbox={"modules": ["tests.survival.flows"]}, lease=3)
    fleet = rig.up("coordinator", "executor")
    job = rig.job({"id": "w", "action": "napping"})
    job.signal("go", 7)
    until(lambda: (node := job.status().nodes.get("w.step2")) and node.status == "waiting")
    for process in fleet:
        rig.kill(process)
    rig.up("coordinator", "executor")
    first, event, last = job.wait(PATIENCE).output
    assert (event, [call.id for call in rig.ledger.calls()]) == (7, [first, last])
    assert [e.node for e in job.events() if e.type == "node.waiting"].count("w.step2") == 1


def test_an_event_that_came_in_time_counts_though_no_coordinator_ran(rig, redis_url):
    rig.connect(redis_url, lease=3)
    coordinator, _ = rig.up("coordinator", "executor")
    job = rig.job({"id": "w", "action": "wait_for_event", "input": {"name": "paid", "timeout": 4}})
    due = next(event.at for event in job.events() if event.type == "node.waiting") + 4
    coordinator.terminate()
    coordinator.exit_code()
    job.signal("other")
    job.signal("paid", 48)
    until(lambda: time.time() > due)
    rig.up("coordinator")
    assert job.wait(PATIENCE).output == 48


def decide(request):
    done = sum(message["role"] == "tool" for message in request.messages)
    return "finished" if done == 2 else Calls(("work", {"action": ["effect", "held_step"][done]}))


def test_other_libraries_agents_repeat_no_request_after_a_kill(rig, redis_url):
    with ScriptedModel(decide) as model:
        models, modules = {"default": model.settings}, ["tests.survival.flows"]
        rig.connect(redis_url, toolbox={"modules": modules}, models=models, lease=5)
        _, worker = rig.up("coordinator", "executor")
        jobs = [rig.job({"id": "w", "action": f"with_{n}"}) for n in ("pydantic_ai", "agents_sdk")]
        until(lambda: len(rig.ledger.calls()) == 4 or any(job.status().ended for job in jobs))
        rig.kill(worker)
        rig.let_go()
        rig.up("executor")
        results = [job.wait(PATIENCE) for job in jobs]
        assert [(result.output, result.error) for result in results] == [("finished", None)] * 2
        assert sorted(len(request.messages) for request in model.requests) == [1, 1, 3, 3, 5, 5]
        assert all(result.usage.tokens for result in results)
        assert sum(not call.idempotent for call in rig.ledger.calls()) == 2

        poor = rig.job({"id": "w", "action": "with_pydantic_ai"}, budget={"tokens": 10})
        assert (poor.wait(PATIENCE).status, len(model.requests)) == ("escalated", 6)
