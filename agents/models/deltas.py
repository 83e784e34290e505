"""Stream a model's text as `text.delta` events, batched so that they do not flood the bus."""

import asyncio
import re
from contextlib import suppress
from typing import Self

from pydantic_core import from_json

from pentabus.agents.models.account import Account
from pentabus.agents.models.request import Listener

_DELTA_SECONDS = 0.05
_CHARACTERS = r'(?:[^"\\]|\\.)*+'
_REPLY = re.compile(
    rf'\s*\{{(?:\s*"thought"\s*:\s*"{_CHARACTERS}"\s*,)?(?:\s*"next"\s*:\s*\{{)?'
    rf'\s*"reply"\s*:\s*("{_CHARACTERS})',
    re.DOTALL,
)


class Deltas(Listener):
    """Use it in a `with` block around the model call, which flushes the last text."""

    def __init__(self, account: Account) -> None:
        self._account = account
        self._text = ""
        self._sent = 0
        self._timer: asyncio.TimerHandle | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._flush()

    async def hear(self, text: str) -> None:
        self._text += text
        if not self._timer:
            self._timer = asyncio.get_running_loop().call_later(_DELTA_SECONDS, self._flush)

    def restart(self) -> bool:
        if self._sent:
            self._account.emit("text.delta", "", {"restart": True})
        self._text, self._sent = "", 0
        return True

    def _flush(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if fresh := self._visible_text()[self._sent :]:
            self._account.emit("text.delta", fresh)
            self._sent += len(fresh)

    def _visible_text(self) -> str:
        return self._text


def reply_in(text: str) -> str:
    """Of a move in JSON that is still streaming, only `{"reply": "..."}` is meant for the user."""
    with suppress(ValueError):
        if found := _REPLY.match(text):
            return str(from_json(found[1], allow_partial="trailing-strings"))
    return ""
