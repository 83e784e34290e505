"""Other ways in: `chat`, `rpc` and `mcp`."""

from collections.abc import Coroutine
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from pentabus.cli.options import Config, Trust, start, trusted

if TYPE_CHECKING:
    from pentabus.shared.settings import Settings

AgentName = Annotated[str | None, Option(metavar="NAME", help="The agent that takes the goal.")]
Conversation = Annotated[
    str | None, Option(metavar="NAME", help="Jobs of one conversation share a history.")
]
User = Annotated[str | None, Option(metavar="NAME", help="Whose long-term memories to use.")]

commands = typer.Typer()


@commands.command()
def chat(
    agent: AgentName = None,
    conversation: Conversation = None,
    user: User = None,
    trust: Trust = None,
    config: Config = None,
) -> None:
    """Talk with an agent in the terminal."""
    from pentabus.cli.arguments import options_of
    from pentabus.cli.commands.chat import chat

    fields = {"agent": agent, "conversation": conversation, "user": user}
    start(lambda settings: chat(trusted(settings, trust), options_of(**fields)), config)


@commands.command()
def rpc(trust: Trust = None, config: Config = None) -> None:
    """Speak JSON-RPC on standard input and output."""
    from pentabus.servers.rpc import serve

    start(lambda settings: serve(trusted(settings, trust)), config)


@commands.command()
def mcp(
    agents: Annotated[
        list[str] | None, Option("--agent", metavar="NAME", help="Serve only this agent.")
    ] = None,
    user: User = None,
    trust: Trust = None,
    config: Config = None,
) -> None:
    """Serve the agents as MCP tools, on standard input and output."""

    def command(settings: "Settings") -> Coroutine[Any, Any, None]:
        from pentabus.cli.arguments import options_of
        from pentabus.shared.errors import InputError

        if not find_spec("mcp"):
            raise InputError("`pentabus mcp` needs the extra: pip install '.[mcp]'")
        from pentabus.servers.mcp import serve

        return serve(trusted(settings, trust), agents or [], options_of(user=user))

    start(command, config)
