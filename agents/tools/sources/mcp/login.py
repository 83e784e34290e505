"""Log in to an MCP server by OAuth, and find the tokens again. The SDK does the protocol.

Tokens go to the fleet's Redis, which workers on every machine share. A folder whose Redis is
embedded keeps them in a file, since that server runs only at times. Either store swaps atomically,
with which the SDK lets one process at a time spend a refresh token.

Each user has their own, but for the operator and jobs without a user, which share one login.
"""

import shlex
from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack, aclosing, suppress
from functools import partial
from ipaddress import ip_address

import httpx2
from mcp.client import oauth

from pentabus.agents.tools.sources.mcp.entry import McpEntry
from pentabus.shared.errors import BusError, InputError, SettingsError, ToolError, describe
from pentabus.shared.keys import tag_of
from pentabus.shared.redis.connection import Connection
from pentabus.shared.settings import Settings, make_ignored
from pentabus.shared.users import is_guest

_FOLDER = "logins"


class _RedisStore:
    def __init__(self, redis: Connection, user: str | None) -> None:
        self._redis, self._key = redis, partial(redis.keys.login, user=user)

    async def get(self, key: oauth.StoreKey, /) -> str | None:
        value: bytes | None = await self._redis.call("GET", self._key(str(key)))
        return value.decode() if value else None

    async def compare_and_set(
        self, key: oauth.StoreKey, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        keys, words = [self._key(str(key))], (expected or "", value or "", ttl or 0)
        return bool(await self._redis.copied_script("swap", keys, words))


class Login(httpx2.Auth):
    """Bound to one event loop. `stack` closes its connection to Redis."""

    def __init__(
        self, entry: McpEntry, settings: Settings, stack: AsyncExitStack, user: str | None = None
    ) -> None:
        self._user = user if is_guest(user) else None
        self._entry, self._settings, self._url = entry, settings, entry.mcp[0]
        self._shared = None
        if (url := settings.redis.shared_url) and url != "memory":
            redis = Connection(settings.redis.model_copy(update={"url": url}))
            stack.push_async_callback(redis.close)
            self._shared = self._auth(_RedisStore(redis, self._user))
        self._folder = (
            settings.state_folder / _FOLDER / (tag_of(user) if user and self._user else "")
        )
        self._local = self._auth(oauth.FileOAuthStore(self._folder, encryption_key=None))
        self._anonymous = self._auth(oauth.InMemoryOAuthStore())

    async def async_auth_flow(
        self, request: httpx2.Request
    ) -> AsyncGenerator[httpx2.Request, httpx2.Response]:
        async with aclosing((await self._find()).async_auth_flow(request)) as flow:
            with suppress(StopAsyncIteration):
                request = await anext(flow)
                while True:
                    request = await flow.asend((yield request))

    async def start(self) -> str:
        """Have the user log in with a browser. Return where the tokens are kept."""
        if not self._shared:
            make_ignored(self._settings.state_folder)
        try:
            await oauth.authorize_in_browser(self._shared or self._local)
        except oauth.OAuthError as error:
            why = explain(error, self._entry, self._user)
            raise ToolError(f"cannot log in to {self._entry}: {why}") from None
        return "Redis" if self._shared else str(self._folder)

    async def end(self) -> None:
        try:
            for auth in self._stores():
                await auth.delete_tokens()
        except oauth.OAuthError as error:
            why = explain(error, self._entry, self._user)
            raise ToolError(f"cannot log out of {self._entry}: {why}") from None

    async def _find(self) -> oauth.UserAuth:
        """A server that needs no login must work with Redis down, and in a read-only folder."""
        for auth in self._stores():
            with suppress(oauth.OAuthUnavailableError):
                if await auth.get_tokens():
                    return auth
        return self._anonymous

    def _stores(self) -> list[oauth.UserAuth]:
        return [*filter(None, [self._shared, self._local if self._folder.exists() else None])]

    def _auth(self, store: oauth.OAuthStore) -> oauth.UserAuth:
        given, client = self._entry.oauth, None
        try:
            if given.issuer and given.client_id:
                client = oauth.RegisteredClient(
                    issuer=given.issuer,
                    client_id=given.client_id,
                    client_secret=given.client_secret,
                )
            server = oauth.ServerSettings(
                client=client,
                issuer=given.issuer,
                scopes=given.scopes,
                redirect_uri=given.redirect_uri,
                allow_fixed_redirect_uri=bool(given.issuer),  # no other issuer is then accepted
            )
            app = oauth.OAuthApp(
                "Pentabus",
                store=store,
                server_settings={self._url: server},
                http_client_factory=partial(httpx2.AsyncClient, trust_env=uses_proxy(self._url)),
            )
            return app.auth(self._url, user_id="fleet")
        except (ValueError, oauth.OAuthError) as error:
            raise SettingsError(f"{self._entry}: {error}") from None


def explain(error: oauth.OAuthError, entry: McpEntry, user: str | None) -> str:
    command = f"`pentabus login {shlex.join([entry.label, *(['--user', user] if user else [])])}`"
    match error:
        case oauth.AuthorizationRequiredError(challenge=asked) if (
            asked and asked.insufficient_scope
        ):
            return f"add {' '.join(asked.scopes)} to its oauth.scopes, and run {command}"
        case oauth.AuthorizationRequiredError():
            other = "set its oauth.shared" if user else "give its key under toolbox.hosts"
            return f"it needs a login; run {command}, or {other}"
        case oauth.PreRegistrationRequiredError():
            return (
                f"register a client with {error.issuer}, and give that issuer, the client_id, "
                "any client_secret and a redirect_uri such as http://127.0.0.1:8378/callback "
                "under the entry's `oauth`"
            )
    cause = error.__cause__
    return f"{error}: {describe(cause)}" if isinstance(cause, BusError) else str(error)


def uses_proxy(url: str) -> bool:
    """A proxy cannot reach this machine's loopback, whatever NO_PROXY leaves out."""
    host = httpx2.URL(url).host
    try:
        return not ip_address(host).is_loopback
    except ValueError:
        return not f".{host}".endswith(".localhost")


def entry_named(name: str | None, entries: list[McpEntry]) -> McpEntry:
    """Find a server by its name, its URL, its prefix, its host or a part of that."""
    found = [entry for entry in entries if name in (None, entry.label, entry.url)]
    for entry in [] if found else entries:
        host = httpx2.URL(entry.mcp[0]).host
        if name in (entry.prefix.strip("_.-"), host, *host.split(".")):
            found.append(entry)
    if len({entry.url for entry in found}) == 1:
        return found[0]
    fault = f'there is no MCP server "{name}"' if not found else "several MCP servers fit"
    raise InputError(f"{fault}; name one of {', '.join(e.label for e in found or entries)}")
