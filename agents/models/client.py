"""Call a model: within the job's budget, again when it fails, and simpler when it refuses."""

import asyncio
import random
import re
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import TypeVar

from pentabus.agents.attempt import Attempt
from pentabus.agents.models.faults import Fault
from pentabus.agents.models.request import Answer, Call, Listener, describe, response_format, send
from pentabus.agents.models.servers import ABOUT_ONE_SCHEMA, NO_TOOLS, dialect_of, lesson
from pentabus.agents.models.text import clip, count_tokens, prompt_tokens
from pentabus.shared.errors import InputError, ModelError, SettingsError
from pentabus.shared.settings import ModelSettings, Settings
from pentabus.shared.values import Json

__all__ = ["Answer", "Call", "Listener", "NoToolsError", "complete", "complete_as", "shrinking"]

T = TypeVar("T")

REPAIRS = 2
_FIRST_BACKOFF_SECONDS = 0.5
_LONGEST_BACKOFF_SECONDS = 30
_MOST_LESSONS = 6
_SMALLEST_WINDOW = 512


class _DownError(ModelError):
    """This model cannot answer now, but another could."""


class _OverflowError(ModelError):
    """The server's context is smaller than the settings say."""

    def __init__(self, message: str, size: int) -> None:
        super().__init__(message)
        self.size = size  # of the smallest window that would hold the same request


class NoToolsError(ModelError):
    """The server takes no native tools, or not these."""


async def complete(attempt: Attempt, settings: Settings, call: Call) -> Answer:
    """Return the model's answer, or its fallback's."""
    faults: dict[str, str] = {}
    key: str | None = call.model
    while key is not None and key not in faults:
        model = settings.model(key)
        await _check(attempt, key, model)
        try:
            return await _persist(attempt, settings, replace(call, model=key))
        except _DownError as error:
            faults[key] = str(error)
            if key := model.fallback:
                attempt.emit("node.progress", f'{error}; turning to the model "{key}"')
    raise ModelError("; its fallback, ".join(faults.values()))


async def complete_as(
    attempt: Attempt, settings: Settings, call: Call, what: str, read: Callable[[str], T]
) -> T:
    """Return what `read` makes of the answer. Its InputError goes back to the model to repair."""
    model, messages = settings.model(call.model), call.messages
    for tries in range(1, REPAIRS + 2):  # noqa: B007
        answer = await complete(attempt, settings, replace(call, messages=messages))
        try:
            return read(answer.text)
        except InputError as error:
            fault = answer.cut or str(error)
        if not call.listener.restart():
            break
        room = max(64, model.context_tokens - model.output_tokens - prompt_tokens(call.messages))
        request = f"That is not a valid {what}: {clip(fault, room // 2)}\nReply again, corrected."
        reply = clip(answer.text or "(nothing)", room - count_tokens(request) - 16)
        messages = [
            *call.messages,
            {"role": "assistant", "content": reply},
            {"role": "user", "content": request},
        ]
    times = f" in {tries} tries" if tries > 1 else ""
    raise ModelError(f'the model "{call.model}" gave no valid {what}{times}: {fault}')


async def shrinking(attempt: Attempt, window: int, ask: Callable[[int], Awaitable[T]]) -> T:
    """Ask with a window of tokens, and with a smaller one each time that the server overflows."""
    while True:
        try:
            return await ask(window)
        except _OverflowError as error:
            if (window := min(window, error.size) * 2 // 3) < _SMALLEST_WINDOW:
                raise
            text = f"the server's context overflowed; trying again in {window:,} tokens"
            attempt.emit("context.compressed", text, {"window": window})


async def _check(attempt: Attempt, key: str, model: ModelSettings) -> None:
    if not model.base_url and not model.api_key:
        raise SettingsError(
            f'the model "{key}" has no server and no key. Set OPENAI_BASE_URL for a local server, '
            "or OPENAI_API_KEY for OpenAI"
        )
    if model.base_url and not re.match("https?://[^/]", model.base_url, re.IGNORECASE):
        raise SettingsError(
            f'the base_url of the model "{key}" must start with http:// or https://'
        )
    if not re.fullmatch("[ -~]*", (model.api_key or "").strip()):
        raise SettingsError(f'the api_key of the model "{key}" holds a character that no key has')
    if model.price is None and (budget := await attempt.budget()) and budget.usd is not None:
        raise SettingsError(
            f'the job has a usd budget, but the model "{key}" has no price to count it by. '
            f"Set models.{key}.price: {{input: ..., output: ...}}, in USD per million tokens"
        )


async def _persist(attempt: Attempt, settings: Settings, call: Call) -> Answer:
    """Try one model until it answers, or its retries are spent."""
    model = settings.model(call.model)
    dialect = dialect_of(model)
    learnt: dict[str, Json] = {}
    failures = lessons = 0
    if call.tools and not dialect.tools:
        raise NoToolsError(f'the model "{call.model}" takes no native tools')
    while True:
        backoff = min(_FIRST_BACKOFF_SECONDS * 2 ** min(failures, 10), _LONGEST_BACKOFF_SECONDS)
        try:
            answer = await send(attempt, settings, call, dialect, backoff)
        except Fault as error:
            fault = error
        else:
            model.learnt.update(learnt)  # only now is it sure that these were the obstacle
            return answer
        text = describe(call.model, model, fault)
        if fault.kind == "refused" and call.tools and NO_TOOLS.search(fault.text):
            model.learnt["tools"] = False
            raise NoToolsError(text)
        structured = response_format(call, dialect) is not None
        change = lesson(fault.text, dialect, structured) if fault.kind == "refused" else {}
        if change and (lessons := lessons + 1) <= _MOST_LESSONS:
            dialect = replace(dialect, **change)
            if ABOUT_ONE_SCHEMA.search(fault.text):
                change.pop("structure", None)
            learnt |= change
            continue
        if fault.kind == "refused" and call.tools:
            raise NoToolsError(text)
        if fault.kind == "overflow":
            asked = prompt_tokens(call.messages, call.tools)
            raise _OverflowError(
                text, asked + max(asked // 3, call.max_tokens or model.output_tokens)
            )
        if fault.kind in ("refused", "final") or not call.listener.restart():
            raise ModelError(text)
        failures += 1
        wait = fault.retry_after or backoff * random.uniform(0.5, 1)
        if fault.kind == "down" or failures > model.retries or wait > model.timeout_seconds:
            raise _DownError(text)
        attempt.emit("node.progress", f"{text}; trying again")
        await asyncio.sleep(wait)
