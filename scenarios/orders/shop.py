"""Fulfil an order: reserve the stock, wait for the payment, ship, and undo it all if that fails."""

import asyncio

from pydantic import BaseModel

from pentabus import CallFailed, Context, Flow, ToolError, tool, workflow


class Order(BaseModel):
    items: list[str]
    eur: float


def _book(ctx: Context, entry: str) -> str:
    """Stands in for the warehouse, the carrier and the bank."""
    with (ctx.workspace / "books.txt").open("a") as books:
        print(entry, file=books)
    return entry


@tool(locks=["stock:{item}"])
def reserve(item: str, ctx: Context) -> str:
    return _book(ctx, f"reserved {item}")


@tool(locks=["stock:{item}"])
def release(item: str, ctx: Context) -> str:
    return _book(ctx, f"released {item}")


@tool(rpm=60)
def ship(address: str, ctx: Context) -> str:
    if not address:
        raise ToolError("there is no address")
    return _book(ctx, f"shipped to {address}")


@tool(approval="eur > 100")
def refund(eur: float, ctx: Context) -> str:
    return _book(ctx, f"refunded {eur:g} euros")


@workflow
async def fulfil(flow: Flow, order: Order, pay_within: float = 3600) -> str:
    """Take an order from reservation to shipping."""
    await asyncio.gather(*(flow.call(reserve, item=item) for item in order.items))
    try:
        payment = await flow.event("paid", timeout=pay_within)
        return await flow.call(ship, address=payment.get("address", ""))
    except TimeoutError:
        outcome = "not paid in time"
    except CallFailed:
        outcome = await flow.call(refund, eur=order.eur)
    await asyncio.gather(*(flow.call(release, item=item) for item in order.items))
    return outcome
