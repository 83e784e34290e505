"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Port = Annotated[int, Option(metavar="N", min=0, max=65535, help="0 takes a free one.")]
Host = Annotated[str, Option(metavar="ADDRESS", help="Where to listen.")]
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
Verbose = Annotated[
    bool, Option("--verbose", "-v", help="Show every event, and the start of inputs and outputs.")
]
Inputs = Annotated[
    list[str] | None, Option("--input", "-i", metavar="NAME=VALUE", help="Set one of the inputs.")
]
Secrets = Annotated[
    list[str] | None,
    Option("--secret", metavar="NAME[=VARIABLE]", help="Take a secret from the environment."),
]
Files = Annotated[
    list[str] | None, Option("--file", metavar="PATH", help="Show the model this workspace file.")
]
NewId = Annotated[
    str | None, Option("--id", metavar="ID", help="Name the job. A job of one id runs once.")
]
Tools = Annotated[str | None, Option(metavar="A,B", help="Allow only these tools.")]
By = Annotated[str | None, Option(metavar="NAME", help="Who answers. [default: your login]")]
Trust = Annotated[
    bool | None,
    Option("--trust/--no-trust", help="Run, or leave out, the code that the settings name."),
]
AgentName = Annotated[str | None, Option(metavar="NAME", help="The agent that takes the goal.")]
Conversation = Annotated[
    str | None, Option(metavar="NAME", help="Jobs of one conversation share a history.")
]
User = Annotated[str | None, Option(metavar="NAME", help="Whom it is for. [default: default]")]
