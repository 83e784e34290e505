"""What the commands share: their common options, and how each is started."""

import os
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

from typer import Argument, Option
from typer.core import TyperCommand

if TYPE_CHECKING:
    from pentabus.shared.settings import Settings

Config = Annotated[
    Path | None,
    Option("--config", "-c", help="A settings file, or a folder. [default: ./pentabus.yaml]"),
]
Target = Annotated[
    str, Argument(metavar='FILE|FOLDER|"GOAL"', help="A job file, its folder, or a goal.")
]
Id = Annotated[str, Argument(metavar="ID", help="The job's id.")]
AnyId = Annotated[str | None, Argument(metavar="ID", help="A job's id; without one, the fleet.")]
NodePath = Annotated[str, Argument(metavar="NODE", help="The node that waits.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON, and nothing else.")]
AsEvents = Annotated[bool, Option("--events", help="Print each event as a line of JSON.")]
Verbose = Annotated[bool, Option("--verbose", "-v", help="Show the start of inputs and outputs.")]
Inputs = Annotated[
    list[str] | None, Option("--input", "-i", metavar="NAME=VALUE", help="Set one of the inputs.")
]
Tools = Annotated[str | None, Option(metavar="A,B", help="Allow only these tools.")]
By = Annotated[str | None, Option(metavar="NAME", help="Who answers. [default: your login]")]
Trust = Annotated[
    bool | None,
    Option("--trust/--no-trust", help="Run, or leave out, the code that the settings name."),
]


class TakesGoal(TyperCommand):
    """A command for which words left over most likely mean a goal without its quotes."""

    allow_extra_args = True

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if extra := super().parse_args(ctx, args):
            ctx.fail(f"unexpected argument {extra[0]!r}; put quotes around a goal or other text")
        return extra


def trusted(settings: "Settings", answer: bool | None) -> "Settings":
    from pentabus.trust import settle

    os.environ["PENTABUS_TRUST"] = "yes" if settle(settings, answer) else "no"  # for our children
    return settings


def start(
    command: Callable[["Settings"], Coroutine[Any, Any, int | None] | int],
    config: Path | None,
    target: str = "",
) -> NoReturn:
    from pentabus.cli.arguments import settings_for
    from pentabus.terminal.io import execute

    execute(lambda: command(settings_for(target, config)))
