"""The `eval` command."""

from collections.abc import Coroutine
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from pentabus.cli.options import AsJson, Config, Trust, start

if TYPE_CHECKING:
    from pentabus.shared.settings import Settings

commands = typer.Typer()


@commands.command("eval")
def evaluate(
    file: Annotated[Path, Argument(metavar="FILE", help="The cases, in YAML or JSON.")],
    agents: Annotated[
        list[str] | None,
        Option("--agent", metavar="NAME", help="The agent to test. Give several to compare them."),
    ] = None,
    compare: Annotated[
        Path | None, Option(metavar="SETTINGS", help="Run the cases with these settings too.")
    ] = None,
    resume: Annotated[
        bool, Option("--resume", help="Keep the last run's scores, and run what is left.")
    ] = False,
    as_json: AsJson = False,
    trust: Trust = None,
    config: Config = None,
) -> None:
    """Run a file of cases against an agent, and score it."""

    def command(settings: "Settings") -> Coroutine[Any, Any, int]:
        from pentabus.evals.report import Side, evaluate
        from pentabus.shared.configuration import load_settings
        from pentabus.trust import settle

        setups = [(str(config or (settings.file and settings.file.name) or "default"), settings)]
        if compare:
            setups.append((str(compare), load_settings(compare)))
        for _, each in setups:
            settle(each, trust)
        sides = [
            Side(f"{name}: {agent}" if agents else name, each, agent)
            for name, each in setups
            for agent in agents or ["default"]
        ]
        return evaluate(file, sides, resume, as_json)

    start(command, config, str(file))
