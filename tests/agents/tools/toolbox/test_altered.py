"""In a plan, a model that JSON would change arrives as it was, or is refused."""

from datetime import date

import pytest
from pydantic import AliasPath, BaseModel, Field, field_serializer, field_validator

from pentabus import Flow, tool, workflow
from pentabus.agents.tools.toolbox.codec import ValueCodec
from pentabus.shared.values import dump, load


class Price(BaseModel):
    cents: int

    @field_serializer("cents")
    def in_euros(self, cents):
        return cents / 100


class Undone(Price):
    @field_validator("cents", mode="before")
    @classmethod
    def from_euros(cls, value):
        return round(value * 100) if isinstance(value, float) else value


@tool(read_only=True, cache=60)
def quote() -> dict[str, Price]:
    return {"changed": Price(cents=500), "undone": Undone(cents=700)}


@tool
def pay(prices: list[Price], undone: Undone | None = None) -> list[int]:
    return [price.cents for price in [*prices, undone] if price]


@workflow
async def buy(flow: Flow) -> list[int]:
    return await flow.call(pay, prices=[(await flow.call(quote))["changed"]])


async def test_a_value_that_its_serializer_has_changed_is_refused(fleet):
    client = await fleet([quote, pay, buy])

    async def after_a_quote(action, **given):
        plan = [
            {"id": "q", "action": "quote"},
            {"id": "p", "action": action, "input": given, "depends_on": "q"},
        ]
        result = await (await client.submit(plan)).wait()
        return result.error or result.output

    for price in ("${{ q.changed }}", {"cents": 5.0}):  # a model may copy what it has seen
        assert "its serializer has changed it" in await after_a_quote("pay", prices=[price])
    assert await after_a_quote("pay", prices=[{"cents": 9}], undone="${{ q.undone }}") == [9, 700]
    assert await after_a_quote("buy") == [500]


class Fee(BaseModel):
    cents: int = Field(0, serialization_alias="amountCents")


class Bill(BaseModel):
    total: int = Field(0, serialization_alias="totalCents")
    tax: int = Field(0, validation_alias=AliasPath("rates", "tax"))
    day: date | None = Field(None, validation_alias="on")
    fees: dict[str, list[Fee | str]] = {}
    part: "Bill | None" = None

    def __init__(self, **given):
        super().__init__(**given)


@pytest.mark.parametrize("shape", [Bill, list[Bill | None]])
def test_a_model_with_its_own_init_is_read_as_it_is_written(shape):
    fees = {"a": [Fee(cents=3), "none"]}
    bill = Bill(total=5, rates={"tax": 1}, on=date(2027, 1, 2), fees=fees, part=Bill(total=7))
    text = dump(bill if shape is Bill else [bill, None])
    assert dump(ValueCodec(shape).validate(load(text))) == text
    assert ValueCodec(Bill).validate({"total": 5, "on": "2027-01-02"}).total == 5
