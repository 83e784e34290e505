"""`pentabus tools`: list the tools that a job can call, or show one in full."""

from typing import Annotated

from typer import Argument

from pentabus.cli.command import Commands, Trusted
from pentabus.cli.connect import connect, find_fleet
from pentabus.cli.options import AsJson
from pentabus.shared.catalog import Catalog, ToolSpec
from pentabus.shared.errors import InputError, suggest
from pentabus.shared.settings import Settings
from pentabus.terminal import report
from pentabus.terminal.io import say

commands = Commands()


@commands.add()
async def tools(
    settings: Trusted,
    name: Annotated[str | None, Argument(metavar="NAME", help="Show this one in full.")] = None,
    as_json: AsJson = False,
) -> None:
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
    from pentabus.agents.tools.sources.registry import Toolbox

    return {spec.name: spec for spec in Toolbox(settings).specs()}


def _signature(tool: ToolSpec) -> str:
    required = tool.parameters.get("required", ())
    names = (n if n in required else f"{n}?" for n in tool.parameters.get("properties", ()))
    kind = "  [read-only]" if tool.read_only else "  [idempotent]" if tool.idempotent else ""
    return f"{tool.name}({', '.join(names)}){kind}"
