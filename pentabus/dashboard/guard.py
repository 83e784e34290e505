"""The dashboard's security: the bearer token, the origin check and the response headers.

The token travels in a header and never in a cookie, so a browser adds it to no other site's
request, and DNS rebinding gains nothing. The static files hold no data.
"""

import os
import re
import secrets

from dotenv import dotenv_values
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pentabus.shared.errors import SettingsError
from pentabus.shared.settings import Settings

VARIABLE = "PENTABUS_DASHBOARD_TOKEN"
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)


def configured_token(settings: Settings) -> str | None:
    file = dotenv_values(settings.folder / ".env", encoding="utf-8-sig")
    token = (os.environ.get(VARIABLE) or file.get(VARIABLE) or "").strip()
    if not re.fullmatch("[!-~]*", token):
        raise SettingsError(f"{VARIABLE} must be ASCII with no spaces, since it goes in a header")
    return token or None


def new_token() -> str:
    return secrets.token_urlsafe(24)


def add_headers(app: ASGIApp) -> ASGIApp:
    async def wrapped(scope: Scope, receive: Receive, send: Send) -> None:
        async def sending(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers["content-security-policy"] = _POLICY
                headers["x-content-type-options"] = "nosniff"
                headers["referrer-policy"] = "no-referrer"
                headers["cross-origin-resource-policy"] = "same-origin"
                headers["cache-control"] = "no-cache" if "etag" in headers else "no-store"
            await send(message)

        await app(scope, receive, sending)

    return wrapped


def require_token(app: ASGIApp, token: str) -> ASGIApp:
    async def wrapped(scope: Scope, receive: Receive, send: Send) -> None:
        await (_refusal(Headers(scope=scope), token) or app)(scope, receive, send)

    return wrapped


def _refusal(headers: Headers, token: str) -> Response | None:
    scheme, _, given = headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not secrets.compare_digest(given.encode(), token.encode()):
        error = "send the dashboard's token as `Authorization: Bearer TOKEN`"
        return JSONResponse({"error": error}, 401, {"www-authenticate": "Bearer"})
    # A proxy may rewrite Host, so the browser's Sec-Fetch-Site header takes precedence.
    ours = headers.get("sec-fetch-site") == "same-origin"
    origin = headers.get("origin")
    if origin and not ours and origin.partition("://")[2] != headers.get("host"):
        return JSONResponse({"error": "pages of other sites may not use the dashboard"}, 403)
    return None
