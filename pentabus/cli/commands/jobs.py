"""`submit`, `wait`, `status`, `watch`, and the commands to a job, such as `cancel` and `steer`."""

import sys
import time
from collections.abc import Coroutine
from typing import Annotated, Any

from typer import Argument, Option

from pentabus.cli import options
from pentabus.cli.arguments import edits_from, job_from, value_of
from pentabus.cli.command import Commands, TakesGoal
from pentabus.cli.connect import connect, read_recording
from pentabus.client import AsyncClient
from pentabus.fleet import check_for_fleet
from pentabus.local import embedded
from pentabus.shared.errors import BusError, InputError
from pentabus.shared.plan import JobSpec
from pentabus.shared.settings import Settings
from pentabus.shared.values import shorten
from pentabus.terminal import report
from pentabus.terminal.display import open_view
from pentabus.terminal.io import say, warn
from pentabus.terminal.mermaid import flowchart

_NO_FLEET = "no fleet is running; start one with `pentabus up`"

commands = Commands()


@commands.add(cls=TakesGoal)
def submit(
    settings: Settings,
    target: options.Target,
    inputs: options.Inputs = None,
    tools: options.Tools = None,
    agent: options.AgentName = None,
    conversation: options.Conversation = None,
    user: options.User = None,
    stdin: Annotated[bool, Option("--stdin", help="Add piped input to the goal.")] = False,
    secrets: options.Secrets = None,
    files: options.Files = None,
    id: options.NewId = None,
) -> Coroutine[Any, Any, None]:
    fields = {"id": id, "agent": agent, "conversation": conversation, "user": user}
    job = job_from(target, settings.limits, inputs, tools, stdin, secrets, files, **fields)
    return _submit(settings, job)


async def _submit(settings: Settings, job: JobSpec) -> None:
    private_memory = settings.redis.url == "memory"
    was_running = embedded.running_url(settings)
    async with connect(settings) as client:
        url = embedded.running_url(settings)
        if private_memory or (url and not was_running and not url.startswith("unix:")):
            raise BusError(f"{_NO_FLEET}, or use `pentabus run`: this bus would not keep the job")
        await check_for_fleet(client, job)
        held = await client.records.record(job.id) if job.id else None
        say((await client.submit(job)).id)
        if held and not held.refused:
            warn(f"job {job.id} exists already and is {held.status}, so this one is not run")
        if not await client.leader():
            warn(f"the job is queued, but {_NO_FLEET}")


@commands.add()
async def wait(
    settings: Settings,
    id: options.Id,
    timeout: Annotated[
        float | None, Option(metavar="SECONDS", min=0, help="Then give up, with exit code 124.")
    ] = None,
    as_json: options.AsJson = False,
) -> int:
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


@commands.add()
async def status(
    settings: Settings,
    id: options.AnyId = None,
    as_json: options.AsJson = False,
    as_mermaid: Annotated[bool, Option("--mermaid", help="Print its graph as Mermaid.")] = False,
) -> int:
    if as_mermaid:
        if id is None or as_json:
            raise InputError("--mermaid needs a job's id, and does not go with --json")
        say(flowchart(await read_recording(settings, id)))
        return 0
    async with connect(settings) as client:
        if id is None:
            await _overview(client, as_json)
            return 0
        result = await client.job(id).status()
    (report.write_json if as_json else report.show_status)(result)
    return result.exit_code


async def _overview(client: AsyncClient, as_json: bool) -> None:
    jobs, workers = await client.jobs(), await client.workers()
    if hindrance := await client.hindrance():
        warn(hindrance)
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


@commands.add()
async def watch(
    settings: Settings,
    id: options.AnyId = None,
    as_events: options.AsEvents = False,
    verbose: options.Verbose = False,
) -> int:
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


@commands.add()
async def cancel(
    settings: Settings,
    id: options.Id,
    force: Annotated[bool, Option("--force", help="Its workflows do not clean up.")] = False,
) -> None:
    async with connect(settings, commands=True) as client:
        await (job := client.job(id)).cancel(force=force)
        cleans_up = (record := await job.record()) and not record.ended_at
        rest = "; it ends once its workflows have cleaned up, or with --force" if cleans_up else ""
        say(f"job {id} cancelled{rest}")


@commands.add()
async def approve(
    settings: Settings,
    id: options.Id,
    node: options.NodePath,
    by: options.By = None,
    inputs: Annotated[
        list[str] | None,
        Option("--input", "-i", metavar="NAME=VALUE", help="Change one of the call's arguments."),
    ] = None,
) -> None:
    async with connect(settings, commands=True) as client:
        job = client.job(id)
        call = (await job.status()).nodes.get(node) if inputs else None
        changes = edits_from(inputs, call.input if call else {}, settings.limits)
        await job.approve(node, by, input=changes or None)
        say(f"{node} approved")


@commands.add()
async def reject(
    settings: Settings,
    id: options.Id,
    node: options.NodePath,
    reason: Annotated[str | None, Option(metavar="TEXT", help="It goes to the Planner.")] = None,
    by: options.By = None,
) -> None:
    async with connect(settings, commands=True) as client:
        await client.job(id).reject(node, reason, by)
        say(f"{node} rejected")


@commands.add()
async def answer(
    settings: Settings,
    id: options.Id,
    node: options.NodePath,
    text: Annotated[str, Argument(metavar="TEXT", help="The answer.")],
    by: options.By = None,
) -> None:
    async with connect(settings, commands=True) as client:
        await client.job(id).answer(node, text, by)
        say(f"{node} answered")


@commands.add()
async def signal(
    settings: Settings,
    id: options.Id,
    name: Annotated[str, Argument(metavar="NAME", help="The event's name.")],
    value: Annotated[str, Argument(metavar="JSON", help="Its value: JSON, or else text.")] = "null",
    key: Annotated[
        str | None, Option("--id", metavar="TEXT", help="Signals with the same id count once.")
    ] = None,
) -> None:
    async with connect(settings, commands=True) as client:
        await client.job(id).signal(name, value_of(value, settings.limits), id=key)
        say(f"{name} sent")


@commands.add(cls=TakesGoal)
async def steer(
    settings: Settings,
    id: options.Id,
    text: Annotated[str, Argument(metavar="TEXT", help="The message, in quotes.")],
) -> None:
    async with connect(settings, commands=True) as client:
        await client.job(id).steer(text)
        say(f"job {id} gets the message at its next turn")
