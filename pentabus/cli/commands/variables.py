"""`pentabus vars`: list, read, set and unset variables."""

from typing import Annotated

from typer import Argument, Option

from pentabus.cli.arguments import value_of
from pentabus.cli.command import Commands
from pentabus.cli.connect import connect
from pentabus.cli.options import AsJson
from pentabus.shared.errors import InputError, suggest
from pentabus.shared.plan import VARIABLE
from pentabus.shared.settings import Settings
from pentabus.shared.values import dump, shorten
from pentabus.terminal import report
from pentabus.terminal.io import say

commands = Commands()


@commands.add("vars", context_settings={"ignore_unknown_options": True})  # a value may be -1
async def variables(
    settings: Settings,
    words: Annotated[
        list[str] | None, Argument(metavar="[get NAME | set NAME VALUE | unset NAME]")
    ] = None,
    job: Annotated[str | None, Option(metavar="ID", help="Read this job's instead.")] = None,
    as_json: AsJson = False,
) -> None:
    words = words or []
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
