"""One MCP server serves all users, and what it logs may be about any of them."""

import json
import shlex

from pentabus import Agent
from tests.agents.tools.sources.test_mcp import JOB, TIME, time_servers


async def test_a_failed_start_shows_nothing_that_the_last_server_logged(redis_url, tmp_path):
    broken = shlex.quote(str(tmp_path / "broken"))
    script = f"[ -e {broken} ] && exit 1; echo $((6 * 7))canary >&2; exec {shlex.join(TIME)}"
    bus = {"url": redis_url, "namespace": "mcp-errors"}
    settings = {"redis": bus, "tools": [{"mcp": ["sh", "-c", script]}]}
    (tmp_path / "pentabus.yaml").write_text(json.dumps(settings))
    async with Agent(settings_path=tmp_path) as agent:
        assert (await agent.arun(JOB, user="ann")).status == "done"
        (tmp_path / "broken").touch()
        time_servers()[0].kill()
        error = (await agent.arun(JOB, user="bo")).error
    assert "cannot connect" in error and "42canary" not in error
