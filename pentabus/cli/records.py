"""Go back over a job: `replay` and `fork`."""

from typing import Annotated

import typer
from typer import Option

from pentabus.cli.options import AsEvents, AsJson, Config, Id, Trust, Verbose, start, trusted

commands = typer.Typer()


@commands.command()
def replay(
    id: Id,
    node: Annotated[
        str | None,
        Option("--node", metavar="NODE", help="Show this node's model request and reply."),
    ] = None,
    live: Annotated[bool, Option("--live", help="Send that request to the model again.")] = False,
    prompt: Annotated[
        str | None, Option(metavar="TEXT|@FILE", help="In place of its last user message.")
    ] = None,
    system: Annotated[
        str | None, Option(metavar="TEXT|@FILE", help="In place of its system message.")
    ] = None,
    model: Annotated[
        str | None, Option(metavar="NAME", help="A key of `models`, or a name on the same server.")
    ] = None,
    temperature: Annotated[float | None, Option(metavar="T", min=0, max=2)] = None,
    as_json: AsJson = False,
    as_events: AsEvents = False,
    verbose: Verbose = False,
    trust: Trust = None,
    config: Config = None,
) -> None:
    """Run a job again from its record, calling no model and no tool."""
    from pentabus.cli.commands.replay import Changes, one_request, replay
    from pentabus.cli.commands.run import Display

    changes = Changes(prompt, system, model, temperature)
    if node or live or changes != Changes():
        start(lambda settings: one_request(settings, id, node, live, changes, as_json), config)
    display = Display(as_json, as_events, verbose)
    start(lambda settings: replay(trusted(settings, trust), id, display), config)


@commands.command()
def fork(
    id: Id,
    node: Annotated[str, Option("--from", metavar="NODE", help="The first node to run again.")],
    inputs: Annotated[
        list[str] | None,
        Option("--input", "-i", metavar="NAME=VALUE", help="A job's input, or NODE's argument."),
    ] = None,
    as_json: AsJson = False,
    as_events: AsEvents = False,
    verbose: Verbose = False,
    trust: Trust = None,
    config: Config = None,
) -> None:
    """Start a new job that keeps what came before a node, and runs the rest."""
    from pentabus.cli.commands.replay import fork
    from pentabus.cli.commands.run import Display

    display = Display(as_json, as_events, verbose)
    start(lambda s: fork(trusted(s, trust), id, node, inputs or [], display), config)
