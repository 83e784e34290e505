"""Make HTTP requests for tools, with an SSRF guard and limits on size and redirects.

A host is resolved once, and the connection goes to the address that was checked, which defeats DNS
rebinding. Proxies are not used: they would resolve the host again.
Import this module in a thread, off the event loop; its libraries are slow to load.
"""

import asyncio
import re
import socket
import ssl
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import TypeAlias

import httpx2

from pentabus.shared.errors import ToolError, UnknownOutcomeError, describe
from pentabus.shared.limits import MIB
from pentabus.shared.settings import Host
from pentabus.shared.values import Json, dump, shorten

MAX_BYTES = 5 * MIB  # after decompression
MAX_REDIRECTS = 10

Resolver: TypeAlias = Callable[[str], Awaitable[list[str]]]

_TIMEOUT = httpx2.Timeout(None, connect=10)  # the tool's timeout limits the whole request
_CONNECTION_HEADERS = ("host", "content-length", "transfer-encoding", "connection", "upgrade")


class GuardedError(ToolError):
    """The SSRF guard refused a host, so a retry is pointless."""


@dataclass(slots=True)
class Page:
    url: str  # after redirects
    status: int
    media_type: str
    charset: str | None
    body: bytes
    cut: bool
    headers: dict[str, str]  # with names in lower case

    @property
    def text(self) -> str:
        return self.body.decode(self.charset or "utf-8", errors="replace").removeprefix("\ufeff")

    @property
    def is_text(self) -> bool:
        return bool(re.fullmatch(r"text/.*|.*(json|xml|yaml|javascript)|", self.media_type))

    def require_success(self) -> None:
        if self.status >= 300:
            raise ToolError(f"{shorten(self.url, 200)} answered with HTTP status {self.status}")


async def look_up(host: str) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(entry[4][0]) for entry in found))


def is_public(text: str) -> bool:
    address = ip_address(text)
    if isinstance(address, IPv6Address):
        if address in ip_network("64:ff9b::/96"):  # NAT64
            address = IPv4Address(address.packed[-4:])
        elif inner := address.ipv4_mapped or address.sixtofour:
            address = inner
        elif address not in ip_network("2000::/3"):
            return False
    # Older Pythons count most of 192.0.0.0/24 as global.
    return (
        address.is_global and not address.is_multicast and address not in ip_network("192.0.0.0/24")
    )


def named(url: httpx2.URL, hosts: Mapping[str, Host]) -> Host | None:
    """Find a URL's entry in `toolbox.hosts`, where a key may add a scheme and a port."""
    entries = {key.lower().rstrip("/"): host for key, host in hosts.items()}
    port = url.port or (443 if url.scheme == "https" else 80)
    name = f"[{url.host}]" if ":" in url.host else url.host
    places = (f"{name}:{port}", name, url.host)
    keys = (f"{scheme}{place}" for place in places for scheme in (f"{url.scheme}://", ""))
    return next((entries[key] for key in keys if key in entries), None)


def place_of(address: str) -> tuple[str, int | None]:
    """Return an address's host, and its port unless that is the usual one."""
    try:
        url = httpx2.URL(address.strip())
    except (httpx2.InvalidURL, UnicodeError):
        return "", None
    return url.host, None if url.port in (80, 443) else url.port


async def checked_addresses(
    url: httpx2.URL, hosts: Mapping[str, Host], resolver: Resolver
) -> list[str]:
    """Return the addresses at which a URL may be reached, or refuse it."""
    if url.scheme not in ("http", "https") or not url.host or not 0 < (url.port or 80) < 65536:
        raise ToolError(f'"{shorten(str(url), 200)}" is not an http:// or https:// address')
    try:
        addresses = await resolver(url.raw_host.decode())
    except (OSError, UnicodeError):
        raise ToolError(f'the host "{url.host}" was not found') from None
    if named(url, hosts) is None and not all(map(is_public, addresses)):
        raise GuardedError(
            f'"{url.host}" is a private, loopback or link-local address; '
            "it is refused unless the settings name it under toolbox.hosts"
        )
    return addresses


async def fetch(
    address: str,
    hosts: Mapping[str, Host],
    resolver: Resolver | None = None,
    *,
    method: str = "GET",
    headers: Mapping[str, str] | None = None,
    query: Mapping[str, Json] | None = None,
    body: Json = None,
    follow: bool = True,
) -> Page:
    """Make a request, checking each redirect's address too. An error status does not raise.

    `query` is added to the address's own. A `body` of text or bytes goes as it is, and any other as
    JSON. A named host's headers go to that host alone, and win over `headers`. `headers` and `body`
    never leave the first origin: only a GET or a HEAD follows a redirect to another, without them.
    """
    try:
        url, method = httpx2.URL(address.strip()), method.upper()
        if query := {name: value for name, value in (query or {}).items() if value is not None}:
            added = str(httpx2.QueryParams(query)).encode()
            url = url.copy_with(query=b"&".join(filter(None, (url.query, added))))
        given = httpx2.Headers(headers)
        for name in filter(given.__contains__, _CONNECTION_HEADERS):
            raise ToolError(f'the header "{name}" is set by the connection; leave it out')
        if not isinstance(body, str | bytes | None):
            body = dump(body)
            given.setdefault("Content-Type", "application/json")
        was_secure = False
        for _ in range(MAX_REDIRECTS + 1):
            addresses = await checked_addresses(url, hosts, resolver or look_up)
            host = named(url, hosts)
            configured = host.headers if host and not (was_secure and url.scheme == "http") else {}
            if "authorization" in map(str.lower, configured):
                url = url.copy_with(userinfo=b"")  # a password in the address would replace it
            sent = httpx2.Headers({"Host": url.netloc.decode(), "User-Agent": "Pentabus"})
            sent.update(given)
            sent.update(configured)
            page = await _send(method, url, addresses, sent, body)
            moved = page.status in (301, 302, 303, 307, 308) and "location" in page.headers
            if not (moved and follow):
                return page
            was_secure |= url.scheme == "https"
            former, url = url, url.join(page.headers["location"])
            if (url.scheme, url.netloc) != (former.scheme, former.netloc):
                if method not in ("GET", "HEAD"):
                    return page
                given, body = httpx2.Headers(), None
            elif (page.status == 303 and method != "HEAD") or (
                page.status < 303 and method == "POST"
            ):
                method, body = "GET", None
    except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
        lost = isinstance(error, httpx2.ReadError | httpx2.WriteError | httpx2.RemoteProtocolError)
        kind = UnknownOutcomeError if lost else ToolError
        raise kind(f"cannot fetch {shorten(address, 200)}: {describe(error)}") from None
    raise ToolError(f"{shorten(address, 200)} redirects more than {MAX_REDIRECTS} times")


async def _send(
    method: str,
    url: httpx2.URL,
    addresses: list[str],
    headers: httpx2.Headers,
    content: str | bytes | None,
) -> Page:
    """Try a host's addresses in turn until one connects, so that nothing is sent twice."""
    extensions = {"sni_hostname": url.raw_host.decode()}  # the certificate must fit the name
    # A new client each time: a shared one would reuse connections and cookies by IP address.
    client = httpx2.AsyncClient(
        verify=await asyncio.to_thread(_ssl_context), trust_env=False, timeout=_TIMEOUT
    )
    pinned = url.copy_with(host=addresses[0])
    try:
        async with (
            client,
            client.stream(
                method, pinned, headers=headers, content=content, extensions=extensions
            ) as response,
        ):
            body = bytearray()
            async for chunk in response.aiter_bytes():
                body += chunk
                if len(body) > MAX_BYTES:
                    break
    except (httpx2.ConnectError, httpx2.ConnectTimeout):
        if len(addresses) == 1:
            raise
        return await _send(method, url, addresses[1:], headers, content)
    media_type = response.headers.get("content-type", "").partition(";")[0].strip().lower()
    charset = response.charset_encoding and response.encoding
    kept, cut = bytes(body[:MAX_BYTES]), len(body) > MAX_BYTES
    return Page(
        str(url), response.status_code, media_type, charset, kept, cut, dict(response.headers)
    )


@cache
def _ssl_context() -> ssl.SSLContext:
    return httpx2.create_ssl_context()
