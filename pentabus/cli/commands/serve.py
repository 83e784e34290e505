"""`serve`: start the HTTP server in `pentabus/serve/`."""

from typing import Annotated

from typer import Option

from pentabus.cli.connect import find_fleet
from pentabus.cli.runner import Commands, Trusted, say_ready
from pentabus.serve import check_extra
from pentabus.terminal.io import on_interrupt, say

commands = Commands()


@commands.add()
async def serve(
    settings: Trusted,
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 takes a free one.")] = 8378,
    host: Annotated[str, Option(metavar="ADDRESS", help="Where to listen.")] = "127.0.0.1",
) -> None:
    check_extra()
    from pentabus.serve.server import Server

    server = Server(settings, host, port)
    await find_fleet(settings)
    async with server.app.lifespan():
        on_interrupt(server.stop)
        say(f"the OpenAI API is at {server.url}/v1")
        say_ready("serve", settings)
        await server.run_until_stopped()
