"""Values and secrets between a workflow and its steps, on a real Redis."""

import math
from datetime import date
from decimal import Decimal
from urllib.parse import quote

from pydantic import BaseModel, Field

from pentabus import CallFailed, Flow, tool, workflow
from pentabus.shared.values import dump


class Card(BaseModel):
    pin: str = Field(exclude=True)
    limit: float = 0


@tool
def issue() -> Card:
    return Card(pin="hunter2", limit=math.inf)


@tool(approval=True)
def charge(card: Card, eur: Decimal, extra: dict) -> dict:
    return {"right": card.pin == "hunter2" and card.limit > eur, 1: eur} | extra


@workflow
async def inner(flow: Flow, card: Card) -> dict:
    return await flow.call(charge, card=card, eur=Decimal("1.50"), extra={"on": date(2027, 1, 2)})


@workflow
async def outer(flow: Flow) -> str:
    return repr(await flow.call(inner, card=await flow.call(issue)))


async def test_values_arrive_with_an_approvers_edit_and_no_excluded_field_is_shown(fleet):
    job = await (await fleet([outer])).submit([{"id": "w", "action": "outer"}])
    seen = []
    async for event in job.events():
        seen.append(event)
        if event.type == "node.waiting" and event.data:
            seen.append(await job.status())
            await job.approve(event.node, input={"eur": "1.20"})
    result = await job.status()
    assert result.output == repr({"right": True, 1: Decimal("1.20"), "on": date(2027, 1, 2)})
    assert [one for one in (*seen, result) if "hunter2" in dump(one) or "$exact" in dump(one)] == []


async def test_once_masks_a_secret(fleet):
    def fetch(fail: bool) -> str:
        url = "/login?key=" + quote("p@ss word")
        if fail:
            raise OSError(url)
        return url

    @workflow
    async def leaky(flow: Flow) -> list:
        try:
            await flow.once(fetch, True)
        except CallFailed as failure:
            return [failure.error, await flow.once(fetch, False)]

    plan = [{"id": "w", "action": "leaky"}]
    job = await (await fleet([leaky])).submit({"plan": plan, "secrets": {"key": "p@ss word"}})
    result = await job.wait(30)
    assert result.output == ["OSError: /login?key=[secret]", "/login?key=[secret]"]
    assert "p%40ss" not in dump(result)
