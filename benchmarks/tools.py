"""The nodes that Pentabus runs. Neither is idempotent, so every start is recorded first."""

import asyncio

from pentabus import tool


@tool
async def step(name: str, seconds: float = 0) -> dict[str, str]:
    """Sleep, if asked to, and return the node's name."""
    if seconds:
        await asyncio.sleep(seconds)
    return {"node": name}


@tool
async def bulky_step(name: str, size: int) -> str:
    """Return the node's name, padded to a size."""
    return name.ljust(size, "x")


@tool(isolation="process")
def isolated_step(name: str) -> dict[str, str]:
    """Return the node's name, from a process of its own."""
    return {"node": name}


@tool
def plain_step(name: str) -> dict[str, str]:
    """Return the node's name, from a thread."""
    return {"node": name}
