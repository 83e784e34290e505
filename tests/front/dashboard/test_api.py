import json
import re
from urllib.parse import quote

import httpx2
import pytest

from pentabus.testing import Calls, ScriptedModel
from tests.front.dashboard.jobs import expire, node, question, reach
from tests.support.processes import ROOT, Processes

ROUTES = re.findall(r"(?m)^\| `(GET|POST) /api/(\S+)`", (ROOT / "docs/dashboard.md").read_text())


async def get(api, path, **query):
    response = await api.get(path, params=query)
    assert response.status_code == 200, response.text
    return response.json()


async def events(api, job, **options):
    response = await api.get(f"jobs/{job}/events", **options)
    assert response.headers["content-type"].startswith("text/event-stream")
    frames = re.findall(r"id: (.*)\ndata: (.*)\n\n", response.text)
    assert all(json.loads(data)["id"] == id for id, data in frames)
    return [json.loads(data) for _, data in frames]


async def test_every_documented_route_exists_and_needs_the_token(dashboard):
    client, api = await dashboard()
    await (await client.submit({"id": "ID", "plan": [node("PATH")]})).wait()
    assert len(ROUTES) == 20
    for method, path in ROUTES:
        for wrong in ("", "Bearer", "Bearer wrong", "Basic a-token-for-tests"):
            refused = await api.request(method, path, headers={"Authorization": wrong})
            assert (refused.status_code, refused.headers["www-authenticate"]) == (401, "Bearer")
        async with api.stream(method, path.replace("RECEIPT", "1-0")) as response:
            assert response.status_code in ((200,) if method == "GET" else (200, 400)), path


async def test_other_sites_can_neither_drive_nor_frame_it(dashboard):
    client, api = await dashboard()
    job, page = {"plan": [node("a")]}, api.base_url.join("/")
    for origin in ("http://127.0.0.1:1", "null"):
        assert (await api.post("jobs", json=job, headers={"Origin": origin})).status_code == 403
    preflight = await api.options("jobs", headers={"Origin": "null", "Authorization": ""})
    assert "access-control-allow-origin" not in preflight.headers
    assert await client.jobs() == []
    ours = {"Origin": str(page).rstrip("/")}
    assert (await api.post("jobs", json=job, headers=ours)).status_code == 202
    policy = (await api.get(page)).headers["content-security-policy"]
    assert "frame-ancestors 'none'" in policy
    assert "unsafe" not in policy


async def test_bad_requests_name_their_fault(dashboard):
    client, api = await dashboard(limits={"job_bytes": 1000})
    await (await client.submit({"id": "j", "plan": [node("first")]})).wait()
    for request, body, status, error in [
        ("POST jobs", "{", 400, "broken"),
        ("POST jobs", "", 400, "needs a goal"),
        ("POST jobs", "plan: [{id: a, action: ecko}]", 400, 'did you mean "echo"'),
        ("POST jobs", "x" * 1001, 413, "limits.job_bytes"),
        ("GET jobs?limit=0", "", 400, "limit"),
        ("GET jobs?before=nan", "", 400, "before"),
        ("GET jobs?serach=a", "", 400, 'did you mean "search"'),
        ("GET jobs/none", "", 404, 'no job "none"'),
        ("GET jobs/none/graph", "", 404, 'no job "none"'),
        ("GET jobs/none/events", "", 404, 'no job "none"'),
        ("POST jobs/none/cancel", "", 404, 'no job "none"'),
        ("GET jobs/j/nodes/frist", "", 404, 'did you mean "first"'),
        ("GET jobs/j/events?after=x", "", 400, "after"),
        ("POST jobs/j/approve", "{}", 400, "node is missing"),
        ("POST jobs/j/approve", "[1]", 400, "must be an object"),
        ("POST jobs/j/signal", '{"name": "n", "value": 1e999}', 400, "not valid JSON: 1e999"),
        ("POST jobs/j/cancel", '{"run": 1}', 400, "belongs to another job"),
        ("GET jobs/j/transcript?agent=frist", "", 404, 'did you mean "first"'),
        ("POST jobs/j/resume", "", 400, "is done"),
        ("POST jobs/j/delete", "", 404, "cancel, resume"),
    ]:
        response = await api.request(*request.split(), content=body)
        assert error in response.json()["error"]
        assert response.status_code == status, request
    for path in ("/nowhere", "/vendor/", "/a%00b", "/api/nowhere", "/favicon.ico"):
        assert (await api.get(api.base_url.join(path))).status_code == 404
    assert (await api.post(api.base_url.join("/"))).status_code == 405


async def test_the_list_joins_redis_and_the_archive_and_pages_through_both(dashboard):
    client, api = await dashboard()
    for number in range(5):
        plan = [node("a", "bad" if number == 1 else 1, on_failure="fail")]
        goal = f"Count 100% of shelf {number}"
        job = await client.submit({"id": f"j{number}", "goal": goal, "judge": False, "plan": plan})
        await (expire(client, job) if number % 2 else job.wait())

    async def ids(**query):
        found = await get(api, "jobs", **query)
        return " ".join(job["id"] for job in found["jobs"]), found["more"]

    assert await ids() == ("j4 j3 j2 j1 j0", False)
    pages = [await ids(limit=2, offset=offset) for offset in (0, 2, 4)]
    assert pages == [("j4 j3", True), ("j2 j1", True), ("j0", False)]
    assert await ids(search="SHELF 3") == ("j3", False)
    assert await ids(search="J2") == ("j2", False)
    assert await ids(search="%shelf") == ("", False)
    assert await ids(status="failed") == ("j1", False)
    assert await ids(before=(await get(api, "jobs/j2"))["submitted_at"]) == ("j1 j0", False)


async def test_a_job_reads_the_same_from_redis_and_from_the_archive(dashboard):
    plan = [node("a", 2**63 - 1), node("b", "${{ a }}")]
    with ScriptedModel([plan, {"reason": "fine", "verdict": "accept"}]) as model:
        priced = model.settings | {"price": {"input": 1, "output": 2}}
        client, api = await dashboard(models={"default": priced}, memory={"top_k": 0})
        job = client.job(
            (await api.post("jobs", json={"goal": "Echo it", "judge": True})).json()["id"]
        )
        await job.wait()

    async def read():
        graph = await get(api, f"jobs/{job.id}/graph")
        planner = await get(api, f"jobs/{job.id}/nodes/{quote('plan#1')}")
        told = await events(api, job.id)
        rest = await events(api, job.id, headers={"Last-Event-ID": told[2]["id"]})
        assert rest == told[3:] == await events(api, job.id, params={"after": told[2]["id"]})
        return graph.pop("archived"), graph | {"now": 0}, planner, told

    archived, graph, planner, told = await read()
    order = {each["path"]: each["after"] for each in graph["nodes"]}
    assert order == {
        "look#1": [],
        "plan#1": ["look#1"],
        "a": ["plan#1"],
        "b": ["a"],
        "evaluate#1": ["b"],
    }
    assert (archived, graph["output"], told[-1]["type"]) == (False, 2**63 - 1, "job.done")
    (exchange,) = planner["exchanges"]
    assert exchange["request"] == model.requests[0].body
    assert json.loads(exchange["reply"]["content"]) == plan
    usage = planner["usage"]
    assert 0 < usage["prompt_tokens"] < graph["usage"]["prompt_tokens"]
    cost = (usage["prompt_tokens"] + 2 * usage["completion_tokens"]) / 1e6
    assert usage["usd"] == pytest.approx(cost)
    assert (await get(api, "fleet"))["spending"]["usage"] == graph["usage"]

    await expire(client, job)
    assert await read() == (True, graph, planner, told)
    over = await api.get(f"jobs/{job.id}/events", params={"after": told[-1]["id"]})
    assert over.status_code == 204


async def test_the_critical_path_runs_through_what_was_waited_for(dashboard):
    client, api = await dashboard()
    inner = [node("slow", approval=True), node("quick")]
    each = {"id": "each", "for_each": "${{ start }}", "plan": inner}
    plan = [node("start", [1]), each, node("aside", after=["start"])]
    plan.append(node("join", after=["aside", "each"]))
    checks = [{"action": "echo", "expect": "output == null"}] * 2
    job = await reach(await client.submit({"plan": plan, "checks": checks}), "node.done", 3)
    await reach(job, "job.waiting")
    await job.approve("each[0].slow")
    await job.wait()
    graph = await get(api, f"jobs/{job.id}/graph")
    assert graph["critical_path"][:5] == ["start", "each", "each[0]", "each[0].slow", "join"]
    nodes = {each["path"]: each for each in graph["nodes"]}
    assert [wait["need"] for wait in nodes["each[0].slow"]["waited"]] == ["approval"]
    assert nodes["check#1.1"]["after"] == nodes["check#1.2"]["after"] == ["join"]


async def test_the_inbox_and_the_fleet_show_who_waits_until_they_are_answered(dashboard):
    client, api = await dashboard()
    plan = [node("yes", 1, approval=True), question("ask", "Which?")]
    plan.append(node("no", 2, approval=True, on_failure="continue"))
    job = await client.submit({"id": "j", "locks": ["repo"], "plan": plan})
    await reach(job, "node.waiting", 3)
    behind = await client.submit({"id": "k", "locks": ["repo"], "plan": [node("a")]})
    await reach(behind, "job.stalled")
    await client.set_variable("level", 3)
    await client.add_schedule("yearly", "0 0 1 1 *", [node("a")])

    fleet, status = await get(api, "fleet"), await get(api, "status")
    (lock,) = fleet["locks"]
    assert [lock["name"], lock["holders"][0]["job"], lock["waiters"][0]["job"]] == ["repo", *"jk"]
    assert (fleet["variables"], fleet["schedules"][0]["name"]) == ({"level": 3}, "yearly")
    assert "executor" in fleet["workers"][0]["roles"]
    assert (status["running"], status["waiting"]) == (1, 1)
    requests = (await get(api, "inbox"))["requests"]
    needs = {each["node"]: each["needs"] for each in requests}
    assert needs == {"yes": "approval", "ask": "answer", "no": "approval"}

    await api.post("jobs/j/approve", json={"node": "yes", "by": "the desk"})
    await api.post("jobs/j/reject", json={"node": "no", "reason": "too much"})
    await api.post("jobs/j/answer", json={"node": "ask", "text": "左"})
    nodes = (await job.wait()).nodes
    assert (nodes["yes"].decided_by, nodes["ask"].output) == ("the desk", "左")
    assert "too much" in nodes["no"].error
    assert (await get(api, "inbox"))["requests"] == []


def test_the_command_prints_a_link_refuses_a_taken_port_and_stops_with_a_stream_open(
    redis_url, tmp_path
):
    with Processes(tmp_path, PENTABUS_REDIS_URL=redis_url, PENTABUS_NAMESPACE="link") as processes:
        server = processes.start("dashboard", "--port", 0)
        ((url, port, token),) = server.expect(r"(http://127\.0\.0\.1:(\d+)/)#token=(\S{32})\n")
        second = processes.run(*processes.pentabus, "dashboard", "--port", port)
        assert (second.returncode, "choose another --port" in second.stderr) == (2, True)
        options = {"headers": {"Authorization": f"Bearer {token}"}, "trust_env": False}
        with httpx2.stream("GET", f"{url}api/events", timeout=60, **options) as stream:
            server.terminate()
            assert stream.read() == b": open\n\n"
        assert server.exit_code() == 0
        assert "Traceback" not in server.output


async def test_a_transcript_has_earlier_messages_a_plans_calls_and_a_rejection(dashboard):
    no, yes = ({"reason": "too short", "verdict": verdict} for verdict in ("reject", "accept"))
    replies = [Calls(("plan", {"nodes": [node("a", 1)]})), "One.", no, "It is one.", yes]
    with ScriptedModel(replies) as model:
        client, api = await dashboard(models={"default": model.settings})
        before = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
        job = await client.submit({"goal": "Echo 1", "judge": True, "messages": before})
        await job.wait()
    entries = (await get(api, f"jobs/{job.id}/transcript"))["entries"]
    assert [f"{each['kind']}: {each.get('text') or each['result']}" for each in entries] == [
        "user: Hi",
        "agent: Hello",
        "user: Echo 1",
        "call: 1",
        "agent: One.",
        "refusal: the judge rejected the result: too short",
        "agent: It is one.",
    ]
