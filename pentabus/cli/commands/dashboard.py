"""The `dashboard` command."""

from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from pentabus.cli.options import Config, start

if TYPE_CHECKING:
    from pentabus.shared.settings import Settings

commands = typer.Typer()


@commands.command()
def dashboard(
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 takes a free one.")] = 8377,
    host: Annotated[str, Option(metavar="ADDRESS", help="Where to listen.")] = "127.0.0.1",
    config: Config = None,
) -> None:
    """Serve the web dashboard and its JSON API."""
    start(lambda settings: _serve(settings, host, port), config)


async def _serve(settings: "Settings", host: str, port: int) -> None:
    import os
    from importlib.util import find_spec

    from pentabus.cli.commands.jobs import find_fleet
    from pentabus.client.async_client import AsyncClient
    from pentabus.local import embedded
    from pentabus.shared.errors import InputError
    from pentabus.terminal.io import on_interrupt, say

    if not (find_spec("starlette") and find_spec("uvicorn")):
        raise InputError("the dashboard needs its extra; type: pip install '.[dashboard]'")
    from pentabus.dashboard.guard import VARIABLE, configured_token, new_token
    from pentabus.dashboard.server import Server, listen

    if settings.redis.url == "memory":
        raise InputError(
            "`redis.url: memory` is private to one command, so no dashboard can see it"
        )
    configured = configured_token(settings)
    token = configured or new_token()
    with listen(host, port) as listener:
        await find_fleet(settings)
        with embedded.serve(settings) as served:
            async with AsyncClient(served.url, settings=settings) as client:
                await client.check()
                server = Server(client, token, listener)
                on_interrupt(server.stop)
                say(f'dashboard ready (pid {os.getpid()}, namespace "{settings.redis.namespace}")')
                key = f" and enter {VARIABLE}" if configured else f"#token={token}"
                say(f"open {server.url}{key}")
                await server.run_until_stopped()
