"""The `schedule` command."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from pentabus.cli.options import AsJson, Config, Inputs, TakesGoal, Target, Tools, start

if TYPE_CHECKING:
    from pentabus.client.async_client import AsyncClient
    from pentabus.shared.records import Schedule
    from pentabus.shared.settings import Settings

Name = Annotated[str, Argument(metavar="NAME", help="The schedule's name.")]
_NO_FLEET = "no fleet is running, so nothing fires; start one with `pentabus up`"

commands = typer.Typer()
schedule = typer.Typer(help="List, add, pause, resume or remove jobs that run by the clock.")
commands.add_typer(schedule, name="schedule")


@schedule.callback(invoke_without_command=True)
def _before(context: typer.Context, as_json: AsJson = False, config: Config = None) -> None:
    if context.invoked_subcommand is None:
        list_all(as_json, config)
    else:
        context.default_map = {context.invoked_subcommand: {"config": config, "as_json": as_json}}


@schedule.command("list")
def list_all(as_json: AsJson = False, config: Config = None) -> None:
    """Show each schedule's next time and last job."""
    start(lambda settings: _list(settings, as_json), config)


@schedule.command(cls=TakesGoal)
def add(
    name: Name,
    target: Target,
    cron: Annotated[str, Option(metavar='"0 8 * * 1"', help="Minute hour day month weekday.")],
    timezone: Annotated[str, Option(metavar="ZONE", help="Such as Europe/Berlin.")] = "UTC",
    replace: Annotated[bool, Option("--replace", help="Change one of this name.")] = False,
    inputs: Inputs = None,
    tools: Tools = None,
    config: Config = None,
) -> None:
    """Run a job, as its file is now, at these times."""

    async def command(settings: "Settings") -> None:
        from pentabus.cli.arguments import job_from
        from pentabus.fleet import check_for_fleet

        job = job_from(target, settings.limits, inputs or [], tools)

        async def send(client: "AsyncClient") -> None:
            await check_for_fleet(client, job)
            await client.add_schedule(name, cron, job, timezone=timezone, replace=replace)

        await _change(settings, name, send)

    start(command, config)


@schedule.command()
def pause(name: Name, config: Config = None) -> None:
    """Start no more runs. One that is under way goes on."""
    start(lambda s: _change(s, name, lambda client: client.pause_schedule(name)), config)


@schedule.command()
def resume(name: Name, config: Config = None) -> None:
    """Run again from the next time on."""
    start(lambda s: _change(s, name, lambda client: client.resume_schedule(name)), config)


@schedule.command()
def remove(name: Name, config: Config = None) -> None:
    """Forget a schedule. Its jobs are kept."""
    start(lambda s: _change(s, name, lambda client: client.remove_schedule(name)), config)


async def _list(settings: "Settings", as_json: bool) -> None:
    from pentabus.cli.commands.jobs import connect, find_fleet
    from pentabus.terminal import report
    from pentabus.terminal.io import say, warn

    schedules, standing = [], False
    if await find_fleet(settings):
        async with connect(settings) as client:
            schedules, standing = await client.schedules(), await client.standing()
    rows = [["NAME", "CRON", "TIME ZONE", "NEXT", "LAST JOB", ""]]
    for one in schedules:
        skipped = f"{one.skipped:,} skipped since" if one.skipped else ""
        rows.append([one.name, one.cron, one.timezone, _next(one), one.last_job or "", skipped])
    if as_json:
        report.write_json(schedules)
    else:
        say(report.table(rows) if schedules else "no schedules")
    if unread := settings.schedules.keys() - {one.name for one in schedules}:
        warn(f"{', '.join(sorted(unread))}: in the settings, and read when `pentabus up` starts")
    elif schedules and not standing:
        warn(_NO_FLEET)


async def _change(
    settings: "Settings", name: str, send: Callable[["AsyncClient"], Awaitable[None]]
) -> None:
    from pentabus.cli.commands.jobs import connect
    from pentabus.shared.errors import InputError
    from pentabus.terminal.io import say, warn

    if settings.redis.url == "memory":
        raise InputError("`redis.url: memory` keeps nothing; put schedules in the settings")
    async with connect(settings, commands=True) as client:
        await send(client)
        found = next((one for one in await client.schedules() if one.name == name), None)
        if found is None or found.paused:
            say(f"schedule {name} {'paused' if found else 'removed'}")
            return
        say(f"schedule {name} runs next at {_next(found)}")
        if not await client.standing():
            warn(_NO_FLEET)


def _next(one: "Schedule") -> str:
    from datetime import datetime
    from zoneinfo import ZoneInfo

    if one.next_at is None:
        return "paused"
    return f"{datetime.fromtimestamp(one.next_at, ZoneInfo(one.timezone)):%Y-%m-%d %H:%M %Z}"
