"""`forget`, `delete` and `spend`: erase a user or a job, and show what has been spent."""

import sys
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import closing
from datetime import datetime
from typing import Annotated, Any

import typer
from typer import Option

from pentabus.agents.memory.archive.job_archive import Archive
from pentabus.agents.memory.archive.spending import By
from pentabus.cli.arguments import job_fields
from pentabus.cli.command import Commands, trusted
from pentabus.cli.connect import connect, find_fleet
from pentabus.cli.options import AsJson, Id, Trust
from pentabus.client import AsyncClient
from pentabus.shared.errors import InputError
from pentabus.shared.messages import Usage
from pentabus.shared.result import Erased
from pentabus.shared.settings import Settings
from pentabus.terminal.io import one_line, say, warn
from pentabus.terminal.log import cost
from pentabus.terminal.report import table, write_json

commands = Commands()


@commands.add()
def forget(
    settings: Settings,
    user: Annotated[str, Option(metavar="NAME", help="Whose data to erase.")],
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask first.")] = False,
    trust: Trust = None,
) -> Coroutine[Any, Any, None]:
    job_fields(user=user)
    what = f'the jobs, conversations, memories, files and schedules of "{one_line(user)}"'
    if not yes and not sys.stdin.isatty():
        raise InputError(f"this erases {what} for good; confirm it with --yes")
    if not yes:
        typer.confirm(f"Erase {what} for good?", abort=True, err=True)
    _settle_trust(settings, trust)
    return _erase(settings, lambda client: client.forget(user))


@commands.add()
def delete(settings: Settings, id: Id, trust: Trust = None) -> Coroutine[Any, Any, None]:
    _settle_trust(settings, trust)
    return _erase(settings, lambda client: client.delete(id))


@commands.add()
def spend(
    settings: Settings,
    by: Annotated[By, Option(help="What each row is for.")] = "user",
    since: Annotated[
        datetime | None, Option(formats=["%Y-%m-%d"], metavar="DATE", help="The first day, in UTC.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    with closing(Archive(settings)) as archive:
        found = archive.spending(by, since and since.date())
    if as_json:
        write_json([spent.as_json(by) for spent in found])
    elif found:
        named = [(spent.name or "(none)", spent.usage) for spent in found]
        named.append(("total", sum((spent.usage for spent in found), Usage())))
        rows = [[by.upper(), "TOKENS IN", "TOKENS OUT", "COST"]]
        for name, usage in named:
            money = cost(usage.usd, usage.unpriced).removeprefix("cost ")
            rows.append([name, f"{usage.prompt_tokens:,}", f"{usage.completion_tokens:,}", money])
        say(table(rows))
    else:
        say("The archive holds no spending.")


def _settle_trust(settings: Settings, trust: bool | None) -> None:
    """A custom store of memories is the only code of the user's that runs here."""
    if settings.memory.store and not trusted(settings, trust).memory.store:
        raise InputError("memory.store holds memories too, so erasing needs --trust")


async def _erase(settings: Settings, erase: Callable[[AsyncClient], Awaitable[Erased]]) -> None:
    if not await find_fleet(settings):
        warn("no Redis was found, so this erases only from the database")
        settings.redis.url = "memory"
    is_embedded = not settings.redis.url
    async with connect(settings, commands=True) as client:
        _show(await erase(client))
        if is_embedded:
            await client.records.rewrite_log()


def _show(erased: Erased) -> None:
    counts = (
        (erased.jobs, "job", "jobs"),
        (erased.conversations, "conversation", "conversations"),
        (erased.memories, "memory", "memories"),
        (erased.files, "file", "files"),
    )
    parts = [f"{count:,} {one if count == 1 else many}" for count, one, many in counts if count]
    parts += (f'the schedule "{name}"' for name in erased.schedules)
    say(f"Erased {', '.join(parts)}." if parts else "There was nothing to erase.")
