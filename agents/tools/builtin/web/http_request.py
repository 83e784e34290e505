"""The `http_request` tool: one request to an API."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import Literal, NotRequired

from typing_extensions import TypedDict

from pentabus.agents.tools.toolbox import Context, tool
from pentabus.shared.errors import ToolError
from pentabus.shared.values import Json, load, nests_deeper, shorten

MAX_CHARACTERS = 100_000

# Only these are returned: cookies are credentials, and most others would only fill a prompt.
_SHOWN_HEADERS = ("content-type", "etag", "last-modified", "link", "location", "retry-after")


class Response(TypedDict):
    status: int
    headers: dict[str, str]
    body: Json
    cut: NotRequired[str]


@tool
async def http_request(
    url: str,
    method: Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"] = "GET",
    query: dict[str, Json] | None = None,
    headers: dict[str, str] | None = None,
    body: Json = None,
    *,
    ctx: Context,
    guarded: Callable[[], list[str]] = list,  # the URLs of declared tools that need approval
) -> Response:
    """Call an HTTP API. An error status is a result, not a failure."""
    web = await asyncio.to_thread(import_module, "pentabus.agents.tools.builtin.web.fetch")
    if method not in ("GET", "HEAD") and web.place_of(url) in map(web.place_of, guarded()):
        raise ToolError(
            "this host has tools that need approval, so use those. "
            "To allow other requests to it, name http_request in toolbox.allow"
        )
    page = await web.fetch(
        url, ctx.settings.toolbox.hosts, method=method, query=query, headers=headers, body=body
    )
    shown = {
        name: shorten(ctx.secrets.text(page.headers[name]), 2000)
        for name in _SHOWN_HEADERS
        if name in page.headers
    }
    response: Response = {"status": page.status, "headers": shown, "body": None}
    if page.body and not page.is_text:
        response["cut"] = f"the body is {shorten(page.media_type, 80)}, not text"
        return response
    text = ctx.secrets.text(page.text)  # redact before truncating, which could split a secret
    response["body"] = text[:MAX_CHARACTERS]
    if len(text) > MAX_CHARACTERS:
        response["cut"] = f"the first {MAX_CHARACTERS:,} characters of the body, as text"
    elif "json" in page.media_type:
        with suppress(ValueError):  # the request has had its effect, so an odd body stays text
            if not nests_deeper(value := load(text), ctx.settings.limits.nesting - 1):
                response["body"] = value
    return response
