"""`serve`: start the HTTP server in `pentabus/serve/`."""

from pentabus.cli.command import Commands, Trusted, say_ready
from pentabus.cli.connect import find_fleet
from pentabus.cli.options import Host, Port
from pentabus.serve import check_extra
from pentabus.terminal.io import on_interrupt, say

commands = Commands()


@commands.add()
async def serve(
    settings: Trusted,
    port: Port = 8378,
    host: Host = "127.0.0.1",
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
