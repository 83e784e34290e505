"""Every strategy and team shape loses its workers: once in a model call, and once in a tool."""

import threading

from pentabus.testing import Calls, ScriptedModel, Stream
from tests.support.processes import PATIENCE, ROLES, until

HELD = Calls(("held_step", {}))
PLAN = [{"id": "held", "action": "held_step"}, {"id": "b", "action": "step", "depends_on": "held"}]
AGENTS = {
    "plan": {},
    "react": {"strategy": "react"},
    "hybrid": {"strategy": "hybrid", "switch": {"when": "action == 'held_step'"}},
    "direct": {"strategy": "direct"},
    "single": {"strategy": "single"},
    "custom": {"strategy": "tests.survival.tools.decide"},
    "router": {"routes": {"on": {"description": "Anything", "agent": "react"}}},
    "supervisor": {"strategy": "react", "tools": ["react", "held_step"]},
}


def member(id, goal="work"):
    return {"id": id, "action": "react", "input": {"goal": goal}}


TEAMS = {
    "specialists": [member("a"), member("b"), member("merge", "direct ${{ a }} ${{ b }}")],
    "peers": [member("speaker", "speak"), member("listener", "listen")],
}


def decide(request):
    """A model with no memory: the request alone says how far the agent has come."""
    goal = request.text.rpartition("Goal: ")[2].split()[0]
    results = [message["content"] for message in request.messages if message["role"] == "tool"]
    if "Routes:" in request.text:
        return {"reason": "there is one", "route": "on"}
    if goal == "listen":
        return results[0] if results else Calls(("receive_message", {}))
    if goal == "speak" and len(results) == 1:
        return Calls(("send_message", {"to": "listener", "text": "ok"}))
    if results or goal == "direct" or "held_step {} returned" in request.text:
        return "ok"
    if goal == "supervisor":
        return Calls(("react", {"goal": "work"}))
    return PLAN if goal in ("plan", "hybrid") else HELD


def test_agents_survive_a_killed_worker(rig, redis_url):
    answering = threading.Event()
    with ScriptedModel(lambda r: decide(r) if answering.is_set() else Stream(end="stall")) as model:
        rig.connect(redis_url, lease=2, models={"default": model.settings}, agents=AGENTS)
        rig.up("coordinator")
        worker = rig.launch(*ROLES).ready()
        jobs = {
            name: rig.client.submit({"goal": name, "agent": name, "judge": False})
            for name in AGENTS
        } | {name: rig.job(*plan) for name, plan in TEAMS.items()}
        until(lambda: len(model.requests) == 11)
        rig.started(1)  # the custom strategy's, which asks no model
        rig.kill(worker)

        answering.set()
        worker = rig.launch(*ROLES)
        rig.started(1 + 10)
        rig.kill(worker)
        rig.let_go()
        rig.launch(*ROLES)
        results = {name: job.wait(PATIENCE) for name, job in jobs.items()}

    assert {name: r.error for name, r in results.items() if r.status != "done"} == {}
    assert results["peers"].output == '{"from":"speaker","text":"ok"}'
    assert results["direct"].nodes["plan#1"].attempts == 2
    for name in results.keys() - {"direct"}:
        assert any(n.action == "held_step" and n.attempts > 1 for n in results[name].nodes.values())
