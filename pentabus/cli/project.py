"""Set a project up and check it: `init`, `schema` and `doctor`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from pentabus.cli.options import AsJson, Config, Trust

commands = typer.Typer()


@commands.command()
def init(
    folder: Annotated[Path, Argument(metavar="NAME", help="The project's folder; . for this one.")],
) -> None:
    """Write a project that runs at once."""
    from pentabus.cli.commands.project import init
    from pentabus.terminal.io import execute

    execute(lambda: init(folder))


@commands.command()
def schema(
    folder: Annotated[Path, Argument(metavar="FOLDER", help="Where to.")] = Path("schemas"),
) -> None:
    """Write the JSON Schemas of jobs and settings, for editors."""
    from pentabus.cli.commands.project import schema
    from pentabus.terminal.io import execute

    execute(lambda: schema(folder))


@commands.command()
def doctor(
    measure: Annotated[
        bool, Option("--measure", help="Try an unstated context size with a prompt that fills it.")
    ] = False,
    as_json: AsJson = False,
    trust: Trust = None,
    config: Config = None,
) -> None:
    """Check Redis, workers, tools, the sandbox and the models."""
    from pentabus.cli.commands.doctor import doctor
    from pentabus.terminal.io import execute

    execute(lambda: doctor(config, trust, measure, as_json))
