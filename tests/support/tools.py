"""Small tools, and ways to write and watch plans that call them."""

import asyncio
import re

from pentabus import ToolError, tool


@tool(read_only=True)
async def echo(value: object = None) -> object:
    """Return the value."""
    return value


@tool(read_only=True)
async def boom(unless: bool = False) -> str:
    """Fail."""
    if unless:
        return "fine"
    raise ToolError("it broke")


class Doors:
    """A tool whose calls stay inside until the test lets them out."""

    def __init__(self, **options):
        self.entered = []
        self._arrivals = asyncio.Queue()
        self._open = {}

        async def hold(name: str) -> str:
            self.entered.append(name)
            self._arrivals.put_nowait(name)
            await self._door(name).wait()
            return name

        self.tool = tool(hold, **options)

    def _door(self, name):
        return self._open.setdefault(name, asyncio.Event())

    async def arrival(self):
        return await self._arrivals.get()

    def open(self, *names):
        for name in names:
            self._door(name).set()


def say(id, value=None, **fields):
    return {"id": id, "action": "echo", "input": {"value": value}, **fields}


def hold(id, **fields):
    return {"id": id, "action": "hold", "input": {"name": id}, **fields}


def offered(request):
    """The agent's tools in a request, on either wire, without the Planner's own."""
    native = [tool["function"]["name"] for tool in request.body.get("tools", ())]
    listed = native or re.findall(r"(?m)^- ([\w.]+)\(", request.text)
    listed += ["write_file"] * ("write_file_named" in str(request.body))
    return set(listed) - {"plan", "read_result", "find_tools", "call_tool"}


def extends(before, after):
    """Say whether a request begins with the whole of another, so that a server can cache that."""
    same_tools = before.body.get("tools") == after.body.get("tools")
    return same_tools and after.messages[: len(before.messages)] == before.messages


def statuses(result):
    return {path: node.status for path, node in result.nodes.items()}


async def first(job, type, node=None):
    """Wait for a job's first event of a type."""
    events = job.events()
    return await anext(e async for e in events if e.type == type and node in (None, e.node))


async def solve(client, goal="Do it", **fields):
    """Run a goal that no model judges. Return its result, and its events."""
    job = await client.submit({"goal": goal, "judge": False, **fields})
    events = [event async for event in job.events()]
    return await job.wait(), events


def texts(events, type):
    return [event.text for event in events if event.type == type]
