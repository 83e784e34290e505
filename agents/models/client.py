"""Call a model, with retries, fallback models, and repair of replies that are not valid."""

import asyncio
import random
import re
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import TypeVar

from pentabus.agents.models import learning
from pentabus.agents.models.account import Account
from pentabus.agents.models.faults import Fault
from pentabus.agents.models.limits import (
    adopt_named_size,
    allowed_cap,
    learn_limits,
    modest_cap,
    raised_cap,
    usual_cap,
)
from pentabus.agents.models.media import check_seen, fitted, is_sent, media_tokens
from pentabus.agents.models.providers import quirks
from pentabus.agents.models.providers.known_models import listing
from pentabus.agents.models.providers.quirks import Dialect, dialect_of
from pentabus.agents.models.request import Answer, ModelCall, describe, response_format, send
from pentabus.agents.models.text import clip, count_tokens, prompt_tokens
from pentabus.shared.errors import InputError, ModelError, SettingsError
from pentabus.shared.plumbing.media import PDF
from pentabus.shared.settings import ModelSettings, Settings
from pentabus.shared.values import Json

__all__ = ["ModelCall", "NoToolsError", "complete", "complete_as", "learn_limits", "shrinking"]

T = TypeVar("T")

REPAIRS = 2
_FIRST_BACKOFF_SECONDS = 0.5
_LONGEST_BACKOFF_SECONDS = 30
_RATE_RETRIES = 10  # enough backoff to outlast a per-minute rate limit
_MOST_DIALECT_CHANGES = 8
_MOST_RAISES = 2  # of the output cap
_CUT_REPLY_TOKENS = 100
_SMALLEST_WINDOW = 512


class _DownError(ModelError):
    """This model cannot answer now, but another could."""


class _OverflowError(ModelError):
    """The server's context is smaller than the settings say."""

    def __init__(self, message: str, size: int) -> None:
        super().__init__(message)
        self.size = size  # of the smallest window that would hold the same request


class NoToolsError(ModelError):
    """The server does not support native tool calls, or refuses these tools."""


async def complete(account: Account, settings: Settings, call: ModelCall) -> Answer:
    """Return the model's answer, or its fallback's."""
    faults: dict[str, str] = {}
    key: str | None = call.model
    while key is not None and key not in faults:
        model = settings.model(key)
        await _check_settings(account, key, model)
        known = dict(model.learnt)
        try:
            answer = await _ask_model(account, settings, replace(call, model=key))
        except NoToolsError:
            await learning.publish(account, model, known)
            raise
        except _DownError as error:
            faults[key] = str(error)
            if key := model.fallback:
                account.emit("node.progress", f'{error}; turning to the model "{key}"')
        else:
            await learning.publish(account, model, known)
            return answer
    raise ModelError("; its fallback, ".join(faults.values()))


async def complete_as(
    account: Account, settings: Settings, call: ModelCall, what: str, read: Callable[[str], T]
) -> T:
    """Parse the answer with `read`. If that raises an InputError, ask the model to correct it."""
    model, messages = settings.model(call.model), call.messages
    for tries in range(1, REPAIRS + 2):  # noqa: B007
        answer = await complete(account, settings, replace(call, messages=messages))
        try:
            return read(answer.text)
        except InputError as error:
            fault = answer.cut or str(error)
        if not call.listener.restart():
            break
        room = max(64, model.context_tokens - model.output_tokens - prompt_tokens(call.messages))
        request = f"That is not a valid {what}: {clip(fault, room // 2)}\nReply again, corrected."
        if answer.cut:
            request = f"That is not a whole {what}: {fault}.\nReply again, much shorter."
            room = min(room, _CUT_REPLY_TOKENS + count_tokens(request))
        reply = clip(answer.text or "(nothing)", room - count_tokens(request) - 16)
        messages = [
            *call.messages,
            {"role": "assistant", "content": reply},
            {"role": "user", "content": request},
        ]
    times = f" in {tries} tries" if tries > 1 else ""
    raise ModelError(f'the model "{call.model}" gave no valid {what}{times}: {fault}')


async def shrinking(account: Account, window: int, ask: Callable[[int], Awaitable[T]]) -> T:
    """Call `ask` with a context size, and retry with a smaller one after each overflow."""
    while True:
        try:
            return await ask(window)
        except _OverflowError as error:
            if (window := min(window, error.size) * 2 // 3) < _SMALLEST_WINDOW:
                raise
            text = f"the server's context overflowed; trying again in {window:,} tokens"
            account.emit("context.compressed", text, {"window": window})


async def _check_settings(account: Account, key: str, model: ModelSettings) -> None:
    if not model.base_url and not model.api_key:
        raise SettingsError(
            f'the model "{key}" has no server and no key. Set OPENAI_BASE_URL for a local server, '
            "OPENAI_API_KEY for OpenAI, or ANTHROPIC_API_KEY for Claude"
        )
    if model.base_url and not re.match("https?://[^/]", model.base_url, re.IGNORECASE):
        raise SettingsError(
            f'the base_url of the model "{key}" must start with http:// or https://'
        )
    if not re.fullmatch("[ -~]*", (model.api_key or "").strip()):
        raise SettingsError(f'the api_key of the model "{key}" holds a character that no key has')
    await learn_limits(account, model)
    unpriced = model.price is None and listing(model).entry is None
    if unpriced and (budget := await account.budget()) and budget.usd is not None:
        raise SettingsError(
            f'the job has a usd budget, but the model "{key}" has no price to count it by. '
            f"Set models.{key}.price: {{input: ..., output: ...}}, in USD per million tokens"
        )


async def _ask_model(account: Account, settings: Settings, call: ModelCall) -> Answer:
    """Ask one model. Retry if reasoning used up the output cap, or a call cannot be read."""
    model = settings.model(call.model)
    raised: list[int] = []
    answer, mistakes = None, 0
    while True:
        wanted = raised[-1] if raised else call.max_tokens
        try:
            answer, cap = await _send_with_retries(account, settings, call, wanted)
        except _OverflowError:
            if answer is None:
                raise
            return answer  # the context has no room for a higher cap
        except Fault as mistake:
            text = describe(call.model, model, f"wrote a bad call: {mistake.text}")
            if not call.listener.restart():
                raise ModelError(text) from None
            if (mistakes := mistakes + 1) > REPAIRS:
                raise (NoToolsError if call.tools else ModelError)(text) from None
            continue
        if not answer.thought_out:
            if raised:
                model.learnt["needed_output"] = cap
            return answer
        higher = raised_cap(model, dialect_of(model), call.size, cap)
        if call.firm or higher <= cap or len(raised) == _MOST_RAISES or not call.listener.restart():
            return answer
        raised.append(higher)
        text = f"reasoning used up {cap:,} tokens; asking again with {higher:,}"
        account.emit("node.progress", text)


async def _send_with_retries(
    account: Account, settings: Settings, call: ModelCall, wanted: int | None
) -> tuple[Answer, int]:
    """Send a call, with backoff and changes of dialect. Return the answer and its output cap."""
    model = settings.model(call.model)
    words = call.size
    dialect = fitted(
        call.media, dialect_of(model), model.context_tokens - model.output_tokens - words
    )
    learnt: dict[str, Json] = {}
    failures = changes = 0
    if call.tools and not dialect.tools:
        raise NoToolsError(f'the model "{call.model}" takes no native tools')
    while True:
        check_seen(call.media, dialect, call.model)
        prompt = words + media_tokens(call.media, dialect)
        backoff = min(_FIRST_BACKOFF_SECONDS * 2 ** min(failures, 10), _LONGEST_BACKOFF_SECONDS)
        cap = allowed_cap(
            model, dialect, prompt, wanted or await usual_cap(account, model, dialect)
        )
        try:
            answer = await send(account, settings, call, dialect, prompt, cap, backoff)
        except Fault as error:
            if (fault := error).kind == "mistake":
                raise
        else:
            model.learnt.update(learnt)  # only a success shows that these changes were needed
            return answer, cap
        text = describe(call.model, model, fault.text)
        change = _blindness(call, dialect, fault)
        if not change and fault.kind == "refused":
            change = _dialect_change(model, call, dialect, fault)
        if change and (changes := changes + 1) <= _MOST_DIALECT_CHANGES:
            dialect = replace(dialect, **change)
            if not quirks.ABOUT_ONE_REQUEST.search(fault.text):
                learnt |= change
            continue
        # A gateway may pass on the advice to use the Responses API, and not serve it.
        if call.tools and (fault.kind == "refused" or (fault.kind == "down" and "api" in learnt)):
            if quirks.NO_TOOLS.search(fault.text):
                model.learnt["tools"] = False
            raise NoToolsError(text)
        if fault.kind == "overflow":
            named = adopt_named_size(model, fault.text)
            lower = allowed_cap(model, dialect, prompt, model.output_tokens)
            if named and not wanted and modest_cap(model) <= lower < cap:
                continue
            if not wanted and cap > max(prompt, modest_cap(model)):  # a lower cap may be enough
                wanted, learnt["modest_output"] = modest_cap(model), True
                continue
            size = prompt + max(prompt // 3, wanted or model.output_tokens)
            raise _OverflowError(text, min(size, named or size))
        if fault.kind in ("refused", "final") or not call.listener.restart():
            raise ModelError(text)
        failures += 1
        wait = fault.retry_after or backoff * random.uniform(0.5, 1)
        exhausted = failures > _retries(model, fault)
        if fault.kind == "down" or exhausted or wait > model.timeout_seconds:
            raise _DownError(text)
        account.emit("node.progress", f"{text}; trying again", {"pause": wait})
        await asyncio.sleep(wait)


def _blindness(call: ModelCall, dialect: Dialect, fault: Fault) -> dict[str, Json]:
    """After a refusal of files, give up first PDFs and then images."""
    kinds = {"pdfs" if m.type == PDF else "images" for m in call.media if is_sent(m, dialect)}
    refused = fault.kind in ("refused", "passing", "down") and quirks.NO_MEDIA.search(fault.text)
    return {max(kinds): False} if kinds and refused else {}


def _dialect_change(
    model: ModelSettings, call: ModelCall, dialect: Dialect, fault: Fault
) -> dict[str, Json]:
    if not model.api and dialect.api == "chat" and quirks.NEEDS_RESPONSES.search(fault.text):
        return {"api": "responses"}
    if call.tools and quirks.NO_TOOLS.search(fault.text):
        return {}
    return quirks.lesson(fault.text, dialect, response_format(call, dialect) is not None)


def _retries(model: ModelSettings, fault: Fault) -> int:
    """With no fallback model, retry for longer after a rate limit."""
    patient = not model.fallback and "retries" not in model.model_fields_set
    return _RATE_RETRIES if patient and fault.kind == "limited" else model.retries
