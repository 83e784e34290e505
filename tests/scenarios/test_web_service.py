"""The FastAPI scenario over HTTP, with a scripted model."""

import json

import httpx2

from pentabus.testing import ScriptedModel
from tests.support.processes import ROOT, Processes, free_port, require

TOKEN = "tea-shop-token"
REFUND = {"name": "refund", "arguments": {"order": 7, "eur": 120}}
REPLIES = [{"next": {"calls": [REFUND]}}, {"next": {"reply": {"order": 7, "refunded_eur": 40}}}]


def test_an_approval_outlasts_a_restart_and_is_edited(tmp_path):
    require("redis-server")
    port = free_port()
    with (
        ScriptedModel(REPLIES) as model,
        Processes(tmp_path) as processes,
        httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as http,
    ):
        http.headers["X-Shop-Token"] = TOKEN
        (tmp_path / "pentabus.yaml").write_text(json.dumps({"models": {"default": model.settings}}))

        def serve():
            server = processes.spawn(
                *(*processes.pentabus[:-1], "uvicorn", "service:app", "--port", port),
                *("--app-dir", ROOT / "scenarios/web_service", "--timeout-graceful-shutdown", 1),
            )
            server.expect("Uvicorn running")
            return server

        def follow(until):
            with http.stream("GET", f"{job}/events") as stream:
                lines = (line for line in stream.iter_lines() if line.startswith("data: "))
                return next(
                    e for e in (json.loads(line[6:]) for line in lines) if e["type"] == until
                )

        server = serve()
        job = "/jobs/" + http.post("/jobs", json={"text": "Refund order 7."}).json()["id"]
        approval = {"node": follow("node.waiting")["node"], "by": "desk"}
        server.terminate()
        server.exit_code()
        server = serve()

        assert http.get(job, headers={"X-Shop-Token": "book-shop-token"}).status_code == 404
        refused = http.post(f"{job}/approve", json=approval | {"changes": {"eur": -1}})
        assert (refused.status_code, "$.eur" in refused.text) == (400, True)
        assert http.post(f"{job}/approve", json=approval | {"changes": {"eur": 40}}).is_success
        assert http.get(job).json() == {"order": 7, "refunded_eur": 40}
        assert follow("node.approved")["data"]["by"] == "desk"
        server.terminate()
        server.exit_code()

    assert 'changed it to {"eur":40}' in model.requests[1].last
    assert "refunded 40 euros" in model.requests[1].last
    assert TOKEN not in "".join(request.text for request in model.requests)
    assert TOKEN.encode() not in (tmp_path / ".pentabus/pentabus.db").read_bytes()
