"""`pentabus login`: log in to an MCP server by OAuth, or out of it."""

import threading
from contextlib import AsyncExitStack, suppress
from typing import Annotated

import httpx2
from typer import Argument, Option

from pentabus.agents.tools.sources.declared import mcp_entries
from pentabus.cli.command import Commands
from pentabus.cli.connect import find_fleet
from pentabus.cli.options import User
from pentabus.shared.errors import InputError
from pentabus.shared.settings import Settings
from pentabus.terminal.io import say, warn

commands = Commands()


@commands.add()
async def login(
    settings: Settings,
    name: Annotated[
        str | None, Argument(metavar="NAME", help="Its name or host, if there are several.")
    ] = None,
    user: User = None,
    forget: Annotated[bool, Option("--forget", help="Revoke and delete its tokens.")] = False,
) -> None:
    if not (entries := [entry for entry in mcp_entries(settings) if entry.url]):
        raise InputError("the settings have no MCP server with a URL")
    from pentabus.agents.tools.sources.mcp.login import Login, entry_named

    entry = entry_named(name, entries)
    await find_fleet(settings)
    async with AsyncExitStack() as stack:
        tokens = Login(entry, settings, stack, user)
        if forget:
            await tokens.end()
            say(f"logged out of {entry}")
            return
        warn("if your browser is on another machine, paste here the address at which it ends up")
        threading.Thread(target=_open_pasted, daemon=True).start()
        say(f"logged in to {entry}; the tokens are in {await tokens.start()}")


def _open_pasted() -> None:
    """A browser elsewhere cannot reach the listener on this machine, so call that in its place."""
    from pentabus.agents.tools.sources.mcp.login import uses_proxy

    with suppress(OSError), open(0, "rb", buffering=0, closefd=False) as typed:
        for line in typed:  # unbuffered, or the exit would wait for this thread's lock
            with suppress(httpx2.HTTPError, httpx2.InvalidURL, UnicodeError):
                address = line.decode().strip()
                if not uses_proxy(address) and httpx2.get(address, trust_env=False).is_success:
                    return
            warn("that is not the address of this login; it starts with http://127.0.0.1")
