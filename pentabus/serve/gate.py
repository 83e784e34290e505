"""Admit a request within the limits of rate, size and open requests, and notice a hang-up."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from math import ceil
from time import monotonic

from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pentabus.serve.errors import RefusedError
from pentabus.serve.keys import Keys, Visitor
from pentabus.shared.settings import Settings

_BODY_SECONDS = 120
_VISITOR = "pentabus.visitor"


def visitor_of(request: Request) -> Visitor:
    visitor: Visitor = request.scope[_VISITOR]
    return visitor


class Gate:
    def __init__(self, settings: Settings) -> None:
        self.keys = Keys(settings)
        self._serve, self._limits = settings.serve, settings.limits
        self._open: Counter[str] = Counter()
        self._sent: Counter[str] = Counter()  # in the minute that ends at `_minute_ends`
        self._minute_ends = 0.0

    async def admit(self, app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
        """Run `app` until it has replied or its caller has gone, or raise a RefusedError."""
        request = Request(scope, receive)
        scope[_VISITOR] = visitor = self.keys.visitor(request)
        with self._counted(visitor.user):
            try:
                unread = [{"type": "http.request", "body": await self._body(request)}]
            except ClientDisconnect:
                return
            replied = False

            async def watch() -> Message:
                message = await receive()
                if not replied:
                    visitor.gone = True
                    running.cancel()
                return message

            async def receiving() -> Message:
                return unread.pop() if unread else await asyncio.shield(watching)

            async def sending(message: Message) -> None:
                nonlocal replied
                replied = "body" in message and not message.get("more_body")
                await send(message)

            running = asyncio.ensure_future(app(scope, receiving, sending))
            watching = asyncio.create_task(watch())
            try:
                await running
            except asyncio.CancelledError:
                if not visitor.gone:
                    raise
            finally:
                watching.cancel()

    @contextmanager
    def _counted(self, user: str) -> Iterator[None]:
        if (now := monotonic()) >= self._minute_ends:
            self._sent, self._minute_ends = Counter(), now + 60
        wait = self._minute_ends - now
        self._check(
            self._sent[user], "requests_per_minute", "you have sent too many requests", wait
        )
        self._check(self._open[user], "open_per_user", "you have too many requests open")
        self._check(self._open.total(), "open_requests", "the server has too many requests open")
        self._sent[user] += 1
        self._open[user] += 1
        try:
            yield
        finally:
            self._open -= Counter([user])

    def _check(self, count: int, setting: str, what: str, wait: float = 1) -> None:
        if count >= (most := getattr(self._serve, setting)):
            message = f"{what}: the limit is {most:,} (setting serve.{setting})"
            raise RefusedError(
                429, "rate_limit_exceeded", message, {"retry-after": f"{ceil(wait)}"}
            )

    async def _body(self, request: Request) -> bytes:
        body = bytearray()
        try:
            async with asyncio.timeout(_BODY_SECONDS):
                async for piece in request.stream():
                    body += piece
                    if len(body) > self._limits.job_bytes:
                        message = self._limits.exceeded("the body has too many bytes", "job_bytes")
                        raise RefusedError(413, "request_too_large", message)
        except TimeoutError:
            late = f"the body did not arrive within {_BODY_SECONDS} s"
            raise RefusedError(408, "request_timeout", late) from None
        return bytes(body)
