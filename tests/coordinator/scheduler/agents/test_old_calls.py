"""A call that 0.1.0 finished has no digest, and must not be made again. The model is scripted."""

from pentabus import tool
from pentabus.agents.tools.toolbox import Tool
from pentabus.testing import Calls, ScriptedModel
from tests.support.tools import boom, echo, say


async def test_a_job_that_is_replanned_after_the_upgrade_pays_once(fleet, monkeypatch):
    paid = []

    @tool
    async def pay(eur: float, to: str = "Ada") -> str:
        paid.append(eur)
        return "paid"

    plan = [
        say("price", 5),
        {"id": "pay", "action": "pay", "input": {"eur": "${{ price }}"}},
        {"id": "ship", "action": "boom", "depends_on": "pay", "approval": True},
    ]
    again = Calls(("pay", {"eur": 5.0, "to": "Ada"}), ("pay", {"eur": 6}))
    with ScriptedModel([again, "ok"]) as model:
        client = await fleet([pay, boom, echo], models={"default": model.settings})
        monkeypatch.setattr(Tool, "digest", lambda *_: None)
        job = await client.submit({"goal": "Pay and ship", "plan": plan})
        async for event in job.events():
            if event.type == "node.waiting":
                monkeypatch.undo()
                await client.redis.call("DEL", client.redis.keys.leader)  # it loads the job anew
                await job.approve("ship")
    assert ((await job.status()).status, paid) == ("done", [5, 6])
