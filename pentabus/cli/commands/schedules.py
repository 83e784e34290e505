"""`pentabus schedule` and its subcommands: manage jobs that run on a cron schedule."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime
from typing import Annotated
from zoneinfo import ZoneInfo

import typer
from typer import Argument, Option

from pentabus.cli.arguments import job_from, settings_for
from pentabus.cli.command import Commands, TakesGoal, execute
from pentabus.cli.connect import connect, find_fleet
from pentabus.cli.options import AsJson, Config, Inputs, Target, Tools
from pentabus.client import AsyncClient
from pentabus.fleet import check_for_fleet
from pentabus.shared.errors import InputError
from pentabus.shared.records import Schedule
from pentabus.shared.settings import Settings
from pentabus.terminal import report
from pentabus.terminal.io import say, warn

Name = Annotated[str, Argument(metavar="NAME", help="The schedule's name.")]
_NO_FLEET = "no fleet is running, so nothing fires; start one with `pentabus up`"

commands = Commands()
schedule = Commands()
commands.add_typer(schedule, name="schedule")


@schedule.callback(invoke_without_command=True)
def _default(context: typer.Context, as_json: AsJson = False, config: Config = None) -> None:
    if context.invoked_subcommand is None:
        execute(lambda: list_all(settings_for("", config), as_json))
    else:
        context.default_map = {context.invoked_subcommand: {"config": config, "as_json": as_json}}


@schedule.add("list")
async def list_all(settings: Settings, as_json: AsJson = False) -> None:
    """Show each schedule's next time and last job."""
    schedules, standing = [], False
    if await find_fleet(settings):
        async with connect(settings) as client:
            schedules, standing = await client.schedules(), await client.standing()
    rows = [["NAME", "CRON", "TIME ZONE", "NEXT", "LAST JOB", ""]]
    for one in schedules:
        skipped = f"{one.skipped:,} skipped since" if one.skipped else ""
        rows.append([one.name, one.cron, one.timezone, _next_run(one), one.last_job or "", skipped])
    if as_json:
        report.write_json(schedules)
    else:
        say(report.table(rows) if schedules else "no schedules")
    if unread := settings.schedules.keys() - {one.name for one in schedules}:
        warn(f"{', '.join(sorted(unread))}: in the settings, and read when `pentabus up` starts")
    elif schedules and not standing:
        warn(_NO_FLEET)


@schedule.add(cls=TakesGoal)
async def add(
    settings: Settings,
    name: Name,
    target: Target,
    cron: Annotated[str, Option(metavar='"0 8 * * 1"', help="Minute hour day month weekday.")],
    timezone: Annotated[str, Option(metavar="ZONE", help="Such as Europe/Berlin.")] = "UTC",
    replace: Annotated[bool, Option("--replace", help="Change one of this name.")] = False,
    inputs: Inputs = None,
    tools: Tools = None,
) -> None:
    """Run a job, as its file is now, at these times."""
    job = job_from(target, settings.limits, inputs, tools)
    async with _changing(settings, name) as client:
        await check_for_fleet(client, job)
        await client.add_schedule(name, cron, job, timezone=timezone, replace=replace)


@schedule.add()
async def pause(settings: Settings, name: Name) -> None:
    """Start no more runs. One that is under way goes on."""
    async with _changing(settings, name) as client:
        await client.pause_schedule(name)


@schedule.add()
async def resume(settings: Settings, name: Name) -> None:
    """Run again from the next time on."""
    async with _changing(settings, name) as client:
        await client.resume_schedule(name)


@schedule.add()
async def remove(settings: Settings, name: Name) -> None:
    """Forget a schedule. Its jobs are kept."""
    async with _changing(settings, name) as client:
        await client.remove_schedule(name)


@asynccontextmanager
async def _changing(settings: Settings, name: str) -> AsyncIterator[AsyncClient]:
    """Yield a client, and afterwards print the schedule's new state."""
    if settings.redis.url == "memory":
        raise InputError("`redis.url: memory` keeps nothing; put schedules in the settings")
    async with connect(settings, commands=True, promise="a schedule") as client:
        yield client
        found = next((one for one in await client.schedules() if one.name == name), None)
        if found is None or found.paused:
            say(f"schedule {name} {'paused' if found else 'removed'}")
            return
        say(f"schedule {name} runs next at {_next_run(found)}")
        if not await client.standing():
            warn(_NO_FLEET)


def _next_run(one: Schedule) -> str:
    if one.next_at is None:
        return "paused"
    return f"{datetime.fromtimestamp(one.next_at, ZoneInfo(one.timezone)):%Y-%m-%d %H:%M %Z}"
