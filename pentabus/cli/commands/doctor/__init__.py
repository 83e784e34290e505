"""`pentabus doctor`: check what a job needs, and give the fix for each fault. Uses the client."""

import asyncio
import shutil
from collections.abc import AsyncIterator, Iterator
from contextlib import closing
from itertools import combinations
from pathlib import Path
from typing import Annotated

from typer import Option

from pentabus.agents.memory.archive.job_archive import Archive
from pentabus.agents.memory.text.words import words
from pentabus.agents.tools.builtin.shell.sandbox import bubblewrap
from pentabus.agents.tools.sources.registry import Toolbox
from pentabus.cli.command import Commands, trusted
from pentabus.cli.commands.doctor.finding import Finding
from pentabus.cli.commands.doctor.models import check_model
from pentabus.cli.connect import find_fleet
from pentabus.cli.options import AsJson, Config, Trust
from pentabus.client import AsyncClient
from pentabus.local import embedded
from pentabus.shared.catalog import Catalog, allows
from pentabus.shared.configuration import load_settings
from pentabus.shared.errors import PentabusError, suggest
from pentabus.shared.messages import PRIVATE_LEADER, ROLES, no_worker
from pentabus.shared.settings import Settings
from pentabus.terminal.io import one_line, reserve_stdout, write
from pentabus.terminal.report import write_json

_SIMILAR_SHARE = 0.7  # two descriptions are alike if they share this much of their words
_MOST_PAIRS = 10

commands = Commands()


@commands.add()
async def doctor(
    measure: Annotated[
        bool, Option("--measure", help="Try an unstated context size with a prompt that fills it.")
    ] = False,
    as_json: AsJson = False,
    trust: Trust = None,
    config: Config = None,
) -> int:
    out, found = reserve_stdout(), []  # a module of tools may print
    async for finding in _findings(config, trust, measure):
        found.append(finding)
        if not as_json:
            write(out, one_line(f"{finding.status:8}{finding.check:9}{finding.text}"))
            if finding.fix:
                write(out, one_line(f"{'':12}fix: {finding.fix}"))
    healthy = all(finding.status != "fault" for finding in found)
    if as_json:
        write_json({"ok": healthy, "findings": found}, out)
    return 0 if healthy else 1


async def _findings(
    config: Path | None, trust: bool | None, measure: bool
) -> AsyncIterator[Finding]:
    try:
        settings = trusted(load_settings(config), trust)
    except PentabusError as error:
        yield Finding("settings", "fault", str(error), "correct that, and run this again")
        return
    async for finding in examine(settings, measure):
        yield finding


async def examine(settings: Settings, measure: bool) -> AsyncIterator[Finding]:
    yield Finding("settings", "ok", str(settings.file or "no file; the defaults hold"))
    published: dict[str, Catalog] = {}
    try:
        async for finding in _fleet(settings, published):
            yield finding
    except PentabusError as error:
        fix = "start it, or correct redis.url or PENTABUS_REDIS_URL; with neither, one is embedded"
        yield Finding("redis", "fault", str(error), fix)
    yield await asyncio.to_thread(_database, settings)
    async for finding in _tools(settings, published.get("fleet")):
        yield finding
    for finding in _agents(settings):
        yield finding
    yield _sandbox(settings)
    if not settings.models:
        fix = "set PENTABUS_MODEL, with OPENAI_BASE_URL for a local server or OPENAI_API_KEY"
        yield Finding("model", "warning", "none is configured, so only written plans run", fix)
    for key in settings.models:
        async for finding in check_model(settings, key, measure):
            yield finding


async def _fleet(settings: Settings, published: dict[str, Catalog]) -> AsyncIterator[Finding]:
    alone = Finding("workers", "ok", "no fleet stands, so `run` and `chat` start their own")
    if settings.redis.url == "memory":
        yield Finding("redis", "warning", "it is in memory, and saves no job", "unset redis.url")
        return
    await find_fleet(settings)
    if not settings.redis.url and not embedded.installed_server():
        yield Finding("redis", "warning", *embedded.NOT_DURABLE.split("; ", 1))
    with embedded.serve(settings, quiet=True):
        async with AsyncClient(settings=settings) as client:
            await client.check()
            risks = await client.redis.risks()
            yield Finding("redis", "ok", f"{client.redis.address} answers")
            for risk in risks:
                yield Finding("redis", "warning", *risk.rsplit(": ", 1))
            workers = [w for w in await client.workers() if not w.private and w.slots]
            leader = await client.leader()
            if not workers and (leader is None or leader.startswith(PRIVATE_LEADER)):
                if waiting := sum(not job.ended for job in await client.jobs()) * (leader is None):
                    text = f"no fleet stands, and {waiting:,} jobs are unfinished"
                    alone = Finding("workers", "warning", text, "pentabus up")
                yield alone
                return
            published["fleet"] = catalog = await client.tools()
    served = {queue for worker in workers for queue in worker.slots}
    needed = dict.fromkeys([*ROLES, *(tool.queue for tool in catalog.values())])
    lacking = [queue for queue in needed if queue not in served]
    if leader is None:
        yield Finding("workers", "fault", "no Coordinator leads", "pentabus coordinator")
    for queue in lacking:
        yield Finding("workers", "fault", *no_worker(queue).split("; ", 1))
    if leader and not lacking:
        counts = (f"{sum(role in w.roles for w in workers)} {role}" for role in ROLES)
        yield Finding("workers", "ok", f"{leader} leads {', '.join(counts)}")


def _database(settings: Settings) -> Finding:
    try:
        with closing(Archive(settings)) as archive:
            text = "it can be read" if archive.recent(1) else "it holds no job yet"
    except PentabusError as error:
        return Finding("archive", "fault", str(error), "start the database, or correct memory.url")
    return Finding("archive", "ok", text)


async def _tools(settings: Settings, published: Catalog | None) -> AsyncIterator[Finding]:
    try:
        toolbox = Toolbox(settings)
    except PentabusError as error:
        yield Finding("tools", "fault", str(error), "correct that; no Executor starts until then")
        return
    await toolbox.close()
    local = {spec.name: spec for spec in toolbox.specs()}
    catalog = {**local, **(published or {})}
    yield Finding("tools", "ok", f"{len(toolbox.tools):,} load here")
    if published and (stale := [n for n, t in toolbox.tools.items() if published.get(n) != t.spec]):
        text = f"the standing fleet lacks these, or has another version: {', '.join(stale[:10])}"
        yield Finding("tools", "warning", text, "restart its Executors")
    for name, agent in settings.agents.items():
        for pattern in agent.tools:
            if not any(allows([pattern], tool) for tool in catalog):
                hint = suggest(pattern, catalog)
                text = f'agents.{name}.tools: no tool matches "{pattern}"{hint}'
                yield Finding("tools", "fault", text, "correct the name, or toolbox.allow")
    described = {name: set(words(tool.description)) for name, tool in catalog.items()}
    if bare := [name for name, said in described.items() if not said and not catalog[name].agent]:
        text = f"a model cannot tell what these do: {', '.join(bare[:10])}"
        yield Finding("tools", "warning", text, "give each a docstring or a description")
    lists = [agent.tools for agent in settings.agents.values()] + [settings.agent("default").tools]
    alike = [
        (a, b)
        for (a, one), (b, other) in combinations(described.items(), 2)
        if one and len(one & other) >= _SIMILAR_SHARE * len(one | other)
        if any(allows(tools, a) and allows(tools, b) for tools in lists)
    ]
    for a, b in alike[:_MOST_PAIRS]:
        text = f"{a} and {b} are described alike, so a model may take one for the other"
        yield Finding("tools", "warning", text, "say in each description when to use it")
    if len(alike) > _MOST_PAIRS:
        text = f"so are {len(alike) - _MOST_PAIRS:,} more pairs"
        yield Finding("tools", "warning", text, "give each agent only the tools that it needs")


def _agents(settings: Settings) -> Iterator[Finding]:
    for name, agent in settings.agents.items():
        routes = agent.routes.values()
        route_files = [file for r in routes for file in (r.prompt, r.skill, *r.documents)]
        for file in filter(None, (agent.prompt, agent.skills, *route_files)):
            if not (settings.folder / file).exists():
                text = f"agents.{name} names {file}, which does not exist"
                yield Finding("agents", "fault", text, f"create it under {settings.folder}")
        for key in filter(None, (agent.model, *(route.model for route in routes))):
            if settings.models and key not in settings.models:
                text = f'agents.{name}: there is no model "{key}"{suggest(key, settings.models)}'
                yield Finding("agents", "fault", text, "add it under `models`")


def _sandbox(settings: Settings) -> Finding:
    if "bash" not in settings.toolbox.allow:
        return Finding("sandbox", "ok", "bash is off, so none is needed")
    if program := bubblewrap():
        return Finding("sandbox", "ok", f"bash runs inside {program}")
    fix = "install bubblewrap (Linux only): apt install bubblewrap"
    if shutil.which("bwrap"):
        fix = "bubblewrap cannot make namespaces here; allow unprivileged user namespaces"
    if settings.toolbox.bash.require_sandbox:
        return Finding("sandbox", "fault", "there is none, so every bash call is refused", fix)
    if not settings.toolbox.bash.allow_unsandboxed:
        return Finding("sandbox", "warning", "there is none, so each bash call needs approval", fix)
    return Finding("sandbox", "warning", "there is none, so bash can do all that you can", fix)
