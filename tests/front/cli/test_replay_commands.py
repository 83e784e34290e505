"""`replay`, `fork` and `status --mermaid`, on a job that only the archive holds."""

import re
import shutil

from pentabus.replay.recording import Recording
from pentabus.terminal.mermaid import flowchart
from pentabus.testing import ScriptedModel
from tests.front.commandline import node
from tests.support.tools import say


def test_an_archived_goal_is_replayed_asked_again_and_forked(cli):
    plan = [node("a", "noisy"), node("b", value="${{ inputs.name }}") | {"depends_on": "a"}]
    with ScriptedModel([plan, "[bold]\x1b[2Janother"]) as model:
        cli.settings(models={"default": model.settings})
        job = {"id": "j", "goal": "Greet", "judge": False, "inputs": {"name": "Ada"}}
        assert "from Python" in cli("run", cli.write("job.json", job), "--no-stdin").stdout
        shutil.rmtree(cli.folder / ".pentabus/redis")

        cli.write("system.txt", "\ufeffBe\r\nkind.")
        changes = "--system", "@system.txt", "--prompt", "Hi", "--model", "m2", "--temperature", "1"
        both = cli("replay", "j", "--node", "plan#1", "--live", *changes).stdout
    assert re.search(r'"noisy".*│ \[bold\]\\x1b\[2Janother', both)
    old, new = (request.body for request in model.requests)
    assert [m["content"] for m in new["messages"]] == [
        "Be\nkind.",
        *(m["content"] for m in old["messages"][1:-1]),
        "Hi",
    ]
    assert (new["model"], new["temperature"]) == ("m2", 1)
    assert new["tools"] == old["tools"]

    cli.settings(agents={"default": {"pinned": "Be brief."}})
    replayed = cli("replay", "j")
    assert replayed.stdout == "Ada\n"
    assert "diverges at plan#1: message 1 (system)" in replayed.stderr
    assert 'no node "c"' in cli("fork", "j", "--from", "c", code=2).stderr
    forked = cli.json("fork", "j", "--from", "b", "--input", "name=7")
    assert (forked["output"], forked["nodes"]["a"]["attempts"]) == ("7", 1)
    assert "n3 --> n4" in cli("status", forked["id"], "--mermaid").stdout


async def test_a_label_of_the_flowchart_stays_text(fleet):
    client = await fleet()
    job = await client.submit([say("end") | {"action": "compute", "input": {"expression": "1"}}])
    await job.wait()
    recording = await Recording.read(client.settings, client, job.id)
    recording.node("end").definition.node.action = '"]\nclick n0 <b>`_a_b`#1;中'
    assert flowchart(recording).splitlines()[1] == (
        '  n0["end<br>#34;#93;#92;nclick n0 #60;b#62;#96;#95;a_b#96;#35;1#59;中, done"]:::done'
    )
