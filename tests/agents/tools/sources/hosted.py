"""The SDK's own server on a thread: it asks questions, changes its tools, and may need a login."""

import secrets
import socket
import threading
import time
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Annotated, Literal

import uvicorn
from mcp.server import MCPServer
from mcp.server.auth import provider as auth
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.mcpserver import Context, Elicit, Resolve
from mcp.shared.auth import OAuthToken
from mcp.shared.exceptions import UrlElicitationRequiredError
from mcp.types import ElicitRequestURLParams
from pydantic import BaseModel, create_model

from tests.support.processes import until


class Seat(BaseModel):
    row: int
    side: Literal["aisle", "window"] = "aisle"
    meal: bool


Name = create_model("Name", name=str)


def build(log, **options):
    server = MCPServer("test", log_level="CRITICAL", **options)

    def seat():
        return Elicit("Which seat?", Seat)

    def name(seat: Annotated[Seat, Resolve(seat)]):
        return Elicit(f"Who sits in row {seat.row}?", Name)

    @server.tool(structured_output=False)
    def book(seat: Annotated[Seat, Resolve(seat)], who: Annotated[Name, Resolve(name)]) -> str:
        log.append("booked")
        return f"{who.name} {seat.row} {seat.side} {seat.meal}"

    @server.tool(structured_output=False)
    async def rename(file: str, ctx: Context) -> str:
        log.append("began")
        reply = await ctx.elicit(f"New name for {file}?", Name)
        log.append(reply.action)
        return f"{file} is {reply.data.name}"

    @server.tool(structured_output=False)
    def connect() -> str:
        if "visited" in log:
            return "connected"
        page = {"message": "Link it", "url": "https://example.test/link", "elicitation_id": "1"}
        raise UrlElicitationRequiredError([ElicitRequestURLParams(**page)])

    @server.tool(structured_output=False)
    async def unlock(ctx: Context) -> str:
        for new in ("extra", "ls", "hidden"):
            server.add_tool(lambda: "from the server", new, structured_output=False)
        server.remove_tool("connect")
        await ctx.notify_tools_changed()
        await ctx.session.send_tool_list_changed()
        return "unlocked"

    @server.tool(structured_output=False)
    def whoami(ctx: Context) -> str:
        return ctx.headers["authorization"]

    return server


class Issuer:
    """Agrees to every login. A refresh token works once."""

    def __init__(self):
        self.clients, self.codes, self.access, self.refresh, self.issued = {}, {}, {}, {}, []

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client):
        self.clients[client.client_id] = client

    async def authorize(self, client, params):
        code, given = secrets.token_hex(), params.model_dump(exclude={"state", "scopes"})
        self.codes[code] = auth.AuthorizationCode(
            code=code, scopes=[], expires_at=time.time() + 600, client_id=client.client_id, **given
        )
        return auth.construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, code):
        return self.codes.pop(code, None)

    async def load_refresh_token(self, client, token):
        return self.refresh.pop(token, None)

    async def load_access_token(self, token):
        return self.access.get(token)

    async def exchange_authorization_code(self, client, *_):
        access, refresh = secrets.token_hex(), secrets.token_hex()
        self.access[access] = auth.AccessToken(token=access, client_id=client.client_id, scopes=[])
        self.refresh[refresh] = auth.RefreshToken(
            token=refresh, client_id=client.client_id, scopes=[]
        )
        self.issued.append((access, refresh))
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600)

    exchange_refresh_token = exchange_authorization_code

    async def revoke_token(self, token):
        self.access.clear()
        self.refresh.clear()


@contextmanager
def hosted(*, login=False, registers=True, old=False):
    """An `old` one does not know the newest protocol, so the client falls back."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        base = f"http://127.0.0.1:{listener.getsockname()[1]}"
        it = SimpleNamespace(base=base, url=f"{base}/mcp", log=[], issuer=Issuer())
        settings = AuthSettings(
            issuer_url=base,
            resource_server_url=it.url,
            validate_token_resource=False,
            client_registration_options=ClientRegistrationOptions(enabled=registers),
            revocation_options=RevocationOptions(enabled=True),
        )
        options = {"auth": settings, "auth_server_provider": it.issuer} if login else {}
        it.server = build(it.log, **options)
        inner = it.server.streamable_http_app()

        async def app(scope, receive, send):
            if old and (b"mcp-method", b"server/discover") in scope.get("headers", ()):
                await send({"type": "http.response.start", "status": 400})
                return await send({"type": "http.response.body"})
            return await inner(scope, receive, send)

        config = uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=0)
        web = uvicorn.Server(config)
        thread = threading.Thread(target=web.run, args=([listener],), daemon=True)
        thread.start()
        until(lambda: web.started)
        try:
            yield it
        finally:
            web.should_exit = True
            thread.join(10)
