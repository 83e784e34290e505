"""Read a request's JSON, and send server-sent events."""

import asyncio
from collections.abc import AsyncIterator
from typing import TypeVar

from pydantic import BaseModel
from starlette.requests import Request
from starlette.responses import StreamingResponse
from starlette.types import Message, Send

from pentabus.shared.errors import InputError
from pentabus.shared.limits import Limits
from pentabus.shared.plumbing.validation import validate
from pentabus.shared.values import load, nests_deeper

M = TypeVar("M", bound=BaseModel)
_KEEP_ALIVE_SECONDS = 15


async def read_body(request: Request, model: type[M], limits: Limits) -> M:
    try:
        document = load(await request.body())
    except ValueError as error:
        raise InputError(f"the body is not JSON: {error}") from None
    if nests_deeper(document, limits.nesting):
        raise InputError(limits.exceeded("the body nests too deeply", "nesting"))
    return validate(model, document)


class EventStream(StreamingResponse):
    """If the server stops, the connection breaks, so that half a reply never passes for a whole."""

    media_type = "text/event-stream"

    def __init__(self, frames: AsyncIterator[str]) -> None:
        super().__init__(frames, headers={"cache-control": "no-store", "x-accel-buffering": "no"})

    async def stream_response(self, send: Send) -> None:
        async def keep_alive() -> None:
            while True:
                await asyncio.sleep(_KEEP_ALIVE_SECONDS)
                await send({"type": "http.response.body", "body": b":\n\n", "more_body": True})

        async def sending(message: Message) -> None:
            if message.get("more_body") is False:
                pinging.cancel()
            await send(message)

        pinging = asyncio.create_task(keep_alive())
        try:
            await super().stream_response(sending)
        finally:
            pinging.cancel()
