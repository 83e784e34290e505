"""The web tools' only way out: the address guard, and a fetch bounded in size and redirects.

A name is resolved once, and the connection goes to the address that was checked, so a name that
changes its answer gains nothing. Proxies are not used: they would resolve the name again.
Import this module off the event loop; its libraries are slow to load.
"""

import asyncio
import socket
import ssl
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import TypeAlias

import httpx2

from pentabus.shared.errors import ToolError, describe
from pentabus.shared.limits import MIB
from pentabus.shared.settings import Host
from pentabus.shared.values import shorten

MAX_BYTES = 5 * MIB  # after decompression
MAX_REDIRECTS = 10

Resolver: TypeAlias = Callable[[str], Awaitable[list[str]]]

_TIMEOUT = httpx2.Timeout(None, connect=10)  # the tool's own timeout bounds the whole


@dataclass(slots=True)
class Page:
    url: str  # after redirects
    status: int
    media_type: str
    charset: str | None
    body: bytes
    cut: bool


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
        raise ToolError(
            f'"{url.host}" is a private, loopback or link-local address; '
            "it is refused unless the settings name it under toolbox.hosts"
        )
    return addresses


async def fetch(address: str, hosts: Mapping[str, Host], resolver: Resolver = look_up) -> Page:
    """GET a URL, checking each redirect afresh. A named host's headers go to that host alone."""
    try:
        url = httpx2.URL(address.strip())
        was_secure = False
        for _ in range(MAX_REDIRECTS + 1):
            addresses = await checked_addresses(url, hosts, resolver)
            host = named(url, hosts)
            downgraded = was_secure and url.scheme == "http"
            answer = await _get(url, addresses, host.headers if host and not downgraded else {})
            if isinstance(answer, Page):
                return answer
            was_secure |= url.scheme == "https"
            url = url.join(answer)
    except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
        raise ToolError(f"cannot fetch {shorten(address, 200)}: {describe(error)}") from None
    raise ToolError(f"{shorten(address, 200)} redirects more than {MAX_REDIRECTS} times")


async def _get(url: httpx2.URL, addresses: list[str], own: Mapping[str, str]) -> Page | str:
    """Return the page, or where it redirects to. A host's addresses are tried in turn."""
    headers = httpx2.Headers({"Host": url.netloc.decode(), "User-Agent": "Pentabus"})
    headers.update(own)
    extensions = {"sni_hostname": url.raw_host.decode()}  # the certificate must fit the name
    # A client of its own: one that was shared would reuse connections and cookies by address.
    client = httpx2.AsyncClient(
        verify=await asyncio.to_thread(_tls), trust_env=False, timeout=_TIMEOUT
    )
    try:
        async with (
            client,
            client.stream(
                "GET", url.copy_with(host=addresses[0]), headers=headers, extensions=extensions
            ) as response,
        ):
            if response.has_redirect_location:
                return response.headers["location"]
            body = bytearray()
            async for chunk in response.aiter_bytes():
                body += chunk
                if len(body) > MAX_BYTES:
                    break
    except (httpx2.ConnectError, httpx2.ConnectTimeout):
        if len(addresses) == 1:
            raise
        return await _get(url, addresses[1:], own)
    media_type = response.headers.get("content-type", "").partition(";")[0].strip().lower()
    charset = response.charset_encoding and response.encoding
    kept = bytes(body[:MAX_BYTES])
    return Page(str(url), response.status_code, media_type, charset, kept, len(body) > MAX_BYTES)


@cache
def _tls() -> ssl.SSLContext:
    return httpx2.create_ssl_context()
