"""The commands that talk to a fleet from outside: submit, follow, answer and inspect."""

import socket
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from urllib.parse import urlsplit

from pentabus.cli.arguments import value_of
from pentabus.client.async_client import AsyncClient
from pentabus.client.async_job import AsyncJob
from pentabus.fleet import check_for_fleet, coordinating
from pentabus.local import embedded
from pentabus.shared.catalog import Catalog, ToolSpec
from pentabus.shared.errors import BusError, InputError, suggest
from pentabus.shared.plan import VARIABLE, Job
from pentabus.shared.settings import Settings
from pentabus.shared.values import dump, shorten
from pentabus.terminal import report
from pentabus.terminal.io import say, warn
from pentabus.terminal.views import open_view

_NO_FLEET = "no fleet is running; start one with `pentabus up`"


async def find_fleet(settings: Settings) -> bool:
    """Point the settings at compose's Redis where that is meant. Say whether there is any bus.

    Otherwise they are left for `embedded.serve`. A folder's own data comes before a Redis that
    merely listens on compose's port, but not before a fleet that stands there.
    """
    if settings.redis.url or embedded.running_url(settings):
        return True
    has_data = (settings.state_folder / "redis").is_dir()
    url = embedded.locate(settings)
    address = urlsplit(url)
    with suppress(OSError, BusError):
        socket.create_connection((address.hostname, address.port or 0), 1).close()
        async with AsyncClient(url, settings=settings) as client:
            if not has_data or await client.standing():
                settings.redis.url = url
                return True
    return has_data


@asynccontextmanager
async def connect(settings: Settings, *, commands: bool = False) -> AsyncIterator[AsyncClient]:
    """With `commands`, run a Coordinator to carry them out if none leads."""
    if not await find_fleet(settings):
        raise BusError(
            f"no fleet runs in {settings.folder} or at {embedded.locate(settings)}; start one with "
            "`pentabus up`, set PENTABUS_REDIS_URL, or use `pentabus run`"
        )
    async with AsyncExitStack() as stack:
        served = stack.enter_context(embedded.serve(settings, quiet=True))
        client = await stack.enter_async_context(AsyncClient(served.url, settings=settings))
        if commands and not await client.leader():
            await stack.enter_async_context(coordinating(settings))
        yield client


async def submit(settings: Settings, job: Job) -> None:
    private_memory = settings.redis.url == "memory"
    was_running = embedded.running_url(settings)
    async with connect(settings) as client:
        url = embedded.running_url(settings)
        if private_memory or (url and not was_running and not url.startswith("unix:")):
            raise BusError(f"{_NO_FLEET}, or use `pentabus run`: this bus would not keep the job")
        await check_for_fleet(client, job)
        say((await client.submit(job)).id)
        if not await client.leader():
            warn(f"the job is queued, but {_NO_FLEET}")


async def wait(settings: Settings, id: str, as_json: bool, timeout: float | None) -> int:
    async with connect(settings) as client:
        job = client.job(id)
        result = await job.status()
        if not result.ended:
            if not await client.leader():
                warn(f"waiting, but {_NO_FLEET}")
            try:
                result = await job.wait(timeout)
            except TimeoutError:
                warn(f"job {id} has not ended after {timeout:g} s")
                return 124
    if as_json:
        report.write_json(result)
    else:
        report.show_ending(result)
    return result.exit_code


async def status(settings: Settings, id: str | None, as_json: bool) -> int:
    async with connect(settings) as client:
        if id is None:
            await _overview(client, as_json)
            return 0
        result = await client.job(id).status()
    (report.write_json if as_json else report.show_status)(result)
    return result.exit_code


async def _overview(client: AsyncClient, as_json: bool) -> None:
    jobs = sorted(await client.jobs(), key=lambda job: job.submitted_at or 0)
    workers = await client.workers()
    if as_json:
        report.write_json({"jobs": jobs, "workers": workers})
        return
    rows = [["JOB", "STATUS", "SUBMITTED", ""]]
    for job in jobs:
        when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(job.submitted_at))
        rows.append([job.id, job.status, when, shorten(job.error or job.note or "", 100)])
    say(report.table(rows) if jobs else "no jobs")
    rows = [["WORKER", "ROLES"], *([worker.name, ", ".join(worker.roles)] for worker in workers)]
    say("\n" + (report.table(rows) if workers else "no workers"))


async def watch(settings: Settings, id: str | None, as_events: bool, verbose: bool) -> int:
    async with connect(settings) as client:
        ended = id is not None and (await client.job(id).status()).ended
        if not ended and not await client.leader():
            warn(f"watching, but {_NO_FLEET}")
        async with open_view(None if as_events else sys.stdout, verbose) as view:
            async for event in client.watch() if id is None else client.job(id).events():
                view.show([event])
                if view.closed or (as_events and not report.write_json(event)):
                    return 0
        return 0 if id is None else (await client.job(id).status()).exit_code


async def tell(
    settings: Settings, id: str, command: Callable[[AsyncJob], Awaitable[object]], said: str
) -> None:
    """Send a cancel, an approval, a rejection or an answer."""
    async with connect(settings, commands=True) as client:
        await command(client.job(id))
        say(said)


async def tools(settings: Settings, name: str | None, as_json: bool) -> None:
    """List the standing fleet's tools, or else those that `run` would have here."""
    catalog: Catalog = {}
    if await find_fleet(settings):
        async with connect(settings) as client:
            catalog = await client.tools() if await client.standing() else {}
    catalog = catalog or _local_tools(settings)
    if name is not None and name not in catalog:
        raise InputError(f'there is no tool "{name}"{suggest(name, catalog)}')
    specs = [catalog[key] for key in sorted(catalog)]
    if as_json:
        report.write_json(catalog[name] if name else specs)
    elif name:
        tool = catalog[name]
        say(f"{_signature(tool)}\n\n{tool.description}\n\n{report.pretty(tool.parameters)}")
    else:
        for tool in specs:
            summary = " ".join(tool.description.partition("\n\n")[0].split())
            say(f"{_signature(tool)}\n    {summary}")


def _local_tools(settings: Settings) -> Catalog:
    from pentabus.agents.sources.registry import Toolbox

    return {spec.name: spec for spec in Toolbox(settings).specs()}


def _signature(tool: ToolSpec) -> str:
    required = tool.parameters.get("required", ())
    names = (n if n in required else f"{n}?" for n in tool.parameters.get("properties", ()))
    kind = "  [read-only]" if tool.read_only else "  [idempotent]" if tool.idempotent else ""
    return f"{tool.name}({', '.join(names)}){kind}"


async def variables(settings: Settings, words: list[str], job: str | None, as_json: bool) -> None:
    match [word.removeprefix("fleet.") for word in words[:2]] + words[2:]:
        case ["set" | "unset", _, *_] if job:
            raise InputError("only a job's own nodes can change its variables")
        case ["set" | "unset", name, *_] if not VARIABLE.fullmatch(name):
            raise InputError(f'a variable\'s name is letters, digits and _, got "{name}"')
        case ["set", name, text]:
            value = value_of(text, settings.limits)
            async with connect(settings, commands=True) as client:
                await client.set_variable(name, value)
        case ["unset", name]:
            async with connect(settings, commands=True) as client:
                await client.unset_variable(name)
        case ["get", name]:
            values = await _variables(settings, job)
            if name not in values:
                raise InputError(f'there is no variable "{name}"{suggest(name, values)}')
            report.write_json(values[name]) if as_json else say(report.pretty(values[name]))
        case [] | ["list"]:
            values = await _variables(settings, job)
            rows = [[name, shorten(dump(values[name]), 200)] for name in sorted(values)]
            report.write_json(values) if as_json else say(report.table(rows) or "no variables")
        case _:
            raise InputError("vars takes nothing, get NAME, set NAME VALUE or unset NAME")


async def _variables(settings: Settings, job: str | None) -> dict[str, object]:
    async with connect(settings) as client:
        return await client.variables(job)
