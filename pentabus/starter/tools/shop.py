"""Two tools for a made-up shop. A model reads their names, docstrings and signatures."""

from typing import Annotated

from pydantic import Field

from pentabus import Context, ToolError, tool

STOCK = {"pencil": 120, "notebook": 4, "stapler": 0}


@tool(read_only=True)
def check_stock(item: str, ctx: Context) -> dict[str, str | int]:
    """Tell how many of an item the shop has, and how many are on order.

    Args:
        item: pencil, notebook or stapler
    """
    item = _known(item)
    on_order = ctx.vars.get(f"ordered_{item}", 0, scope="fleet")
    return {"item": item, "in_stock": STOCK[item], "on_order": on_order}


@tool(locks=["orders"])  # not idempotent, so it never runs twice by accident
def place_order(item: str, quantity: Annotated[int, Field(gt=0)], ctx: Context) -> str:
    """Buy more from the supplier.

    Args:
        item: pencil, notebook or stapler
        quantity: How many to buy
    """
    item = _known(item)
    ctx.vars.incr(f"ordered_{item}", quantity, scope="fleet")
    return f"ordered {quantity} x {item}"


def _known(item: str) -> str:
    name = item.lower().removesuffix("s")
    if name not in STOCK:  # the model gets this message, and can try again
        raise ToolError(f'the shop sells no "{item}"; it sells {", ".join(STOCK)}')
    return name
