"""`serve`, `rpc`, `mcp` and `dashboard`: start one of the servers."""

from importlib.util import find_spec
from typing import Annotated

from typer import Option

from pentabus.cli.arguments import job_fields
from pentabus.cli.command import Commands, Trusted, say_ready
from pentabus.cli.connect import find_fleet
from pentabus.cli.options import Host, Port, User
from pentabus.client import AsyncClient
from pentabus.local import embedded
from pentabus.serve import check_extra
from pentabus.servers.rpc import serve as serve_rpc
from pentabus.shared.errors import InputError
from pentabus.shared.settings import Settings
from pentabus.shared.users import LOCAL_USER
from pentabus.terminal.io import on_interrupt, say

commands = Commands()


@commands.add()
async def serve(settings: Trusted, port: Port = 8378, host: Host = "127.0.0.1") -> None:
    check_extra()
    from pentabus.serve.server import Server

    server = Server(settings, host, port)
    await find_fleet(settings)
    async with server.app.lifespan():
        on_interrupt(server.stop)
        say(f"the OpenAI API is at {server.url}/v1")
        say_ready("serve", settings)
        await server.run_until_stopped()


@commands.add()
async def rpc(settings: Trusted) -> None:
    await serve_rpc(settings)


@commands.add()
async def mcp(
    settings: Trusted,
    agents: Annotated[
        list[str] | None, Option("--agent", metavar="NAME", help="Serve only this agent.")
    ] = None,
    user: User = None,
) -> None:
    if not find_spec("mcp"):
        raise InputError("`pentabus mcp` needs the extra: pip install '.[mcp]'")
    from pentabus.servers.mcp import serve as serve_mcp

    await serve_mcp(settings, agents or [], {"user": LOCAL_USER} | job_fields(user=user))


@commands.add()
async def dashboard(settings: Settings, port: Port = 8377, host: Host = "127.0.0.1") -> None:
    check_extra("dashboard")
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
        with embedded.serve(settings):
            async with AsyncClient(settings=settings) as client:
                await client.check()
                server = Server(client, token, listener)
                on_interrupt(server.stop)
                say_ready("dashboard", settings)
                key = f" and enter {VARIABLE}" if configured else f"#token={token}"
                say(f"open {server.url}{key}")
                await server.run_until_stopped()
