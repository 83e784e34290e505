"""Tools and jobs for the dashboard's tests."""

import asyncio

from pentabus import ToolError, tool

TOKEN = "a-token-for-tests"


@tool(read_only=True)
async def echo(value: object = None) -> object:
    """Return the value."""
    if value == "bad":
        raise ToolError("a bad value")
    return value


TOOLS = [echo]


def node(id, value=None, after=(), **fields):
    return {"id": id, "action": "echo", "input": {"value": value}, "depends_on": [*after], **fields}


def question(id, text):
    return {"id": id, "action": "ask_human", "input": {"question": text}}


async def reach(job, type, times=1):
    """Wait until the job has had so many events of a type."""
    async for event in job.events():
        if (times := times - (event.type == type)) == 0:
            return job
    raise AssertionError(f"the job ended without {type}")


async def expire(client, job):
    """Do what the retention does, once the job is in the archive."""
    await job.wait()
    await job.archived()
    await client.redis.call("DEL", *client.redis.keys.of_job(job.id))


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def card(page, path):
    return page.get_by_role("form", name=f"Request of {path}")


def section(page, title):
    return page.locator(f"section:has(> h3:text-is('{title}')) > pre")


async def hold_back(page, pattern):
    """Keep these answers from the page, so that it shows what it has, until the event is set."""
    released = asyncio.Event()

    async def later(route):
        await released.wait()
        await route.continue_()

    await page.route(pattern, later)
    return released


async def lose_a_reply(page, pattern):
    async def lose(route):
        await route.fetch()
        await route.abort()

    await page.route(pattern, lose, times=1)


async def go(page, route):
    await page.goto(f"{page.url.partition('#')[0]}#/{route}")


def box(page, path, status):
    return page.locator(f'[data-node="{path}"].{status}')
