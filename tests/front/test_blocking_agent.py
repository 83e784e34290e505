"""Code that blocks can approve, signal and follow its Agent's jobs."""

import pytest
from pydantic import BaseModel, Field, SecretStr

from pentabus import Agent, Context, tool
from pentabus.shared.errors import InputError


class Receipt(BaseModel):
    cents: int = Field(0, serialization_alias="amountCents")


@tool(approval=True)
def pay(cents: int, ctx: Context) -> Receipt:
    return Receipt(cents=cents + len(ctx.secrets.get("pin", "")))


PAID = {"id": "paid", "action": "wait_for_event", "input": {"name": "price"}}
PAY = {"id": "pay", "action": "pay", "input": {"cents": "${{ paid }}"}}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "pentabus.yaml").write_text("{}")
    return tmp_path


def test_inside_with(folder):
    with Agent([pay], settings_path=folder, output_type=Receipt) as agent:
        job = agent.submit([PAID, PAY], secrets={"pin": SecretStr("1234")})
        job.signal("price", 500)
        for event in job.events():
            if event.type == "node.waiting" and event.node == "pay":
                job.approve("pay")
        assert agent.job(job.id).wait().output == Receipt(cents=504)
        with pytest.raises(InputError, match=r"agent\.job\(id\)"):
            agent.client.job(job.id)


def test_during_a_bare_stream(folder):
    agent = Agent([pay], settings_path=folder)
    for event in agent.stream([PAY | {"input": {"cents": 5}}]):
        if event.type == "node.waiting":
            agent.job(event.job).approve(event.node, input={"cents": 4})
    assert event.data["output"] == {"amountCents": 4}
