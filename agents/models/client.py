"""Call a model: within the job's budget, again when it fails, and simpler when it refuses."""

import asyncio
import random
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import TypeVar

from pentabus.agents.attempt import Attempt
from pentabus.agents.models.faults import Fault
from pentabus.agents.models.servers import (
    ABOUT_ONE_SCHEMA,
    OPENAI_URL,
    Dialect,
    dialect_of,
    lesson,
)
from pentabus.agents.models.text import Message, clip, count_tokens, prompt_tokens
from pentabus.shared.errors import InputError, ModelError, SettingsError
from pentabus.shared.messages import Reserve, Usage
from pentabus.shared.settings import ModelSettings, Price, Settings
from pentabus.shared.values import Json, shorten

T = TypeVar("T")

REPAIRS = 2
_FIRST_BACKOFF_SECONDS = 0.5
_LONGEST_BACKOFF_SECONDS = 30
_MOST_LESSONS = 6


class Listener:
    """Takes a reply's text as it streams. This one ignores it."""

    async def hear(self, text: str) -> None:
        pass

    def restart(self) -> bool:
        """Forget the reply so far, for another is to come; or say that it is too late for that."""
        return True


@dataclass(frozen=True, slots=True)
class Call:
    model: str  # its key under `models`
    messages: list[Message]
    temperature: float
    schema: dict[str, Json] | None = None  # not all servers see it: the messages must describe it
    max_tokens: int | None = None
    listener: Listener = field(default_factory=Listener)


@dataclass(frozen=True, slots=True)
class Answer:
    text: str
    cut: str | None = None  # says so, if the limit on its length ended it


class _DownError(ModelError):
    """This model cannot answer now, but another could."""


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
    while True:
        backoff = min(_FIRST_BACKOFF_SECONDS * 2 ** min(failures, 10), _LONGEST_BACKOFF_SECONDS)
        try:
            answer = await _try(attempt, settings, call, dialect, backoff)
        except Fault as error:
            fault = error
        else:
            model.learnt.update(learnt)  # only now is it sure that these were the obstacle
            return answer
        structured = _response_format(call, dialect) is not None
        change = lesson(fault.text, dialect, structured) if fault.kind == "refused" else {}
        if change and (lessons := lessons + 1) <= _MOST_LESSONS:
            dialect = replace(dialect, **change)
            if ABOUT_ONE_SCHEMA.search(fault.text):
                change.pop("structure", None)
            learnt |= change
            continue
        if fault.kind in ("refused", "final") or not call.listener.restart():
            raise ModelError(_describe(call.model, model, fault))
        failures += 1
        wait = fault.retry_after or backoff * random.uniform(0.5, 1)
        if fault.kind == "down" or failures > model.retries or wait > model.timeout_seconds:
            raise _DownError(_describe(call.model, model, fault))
        attempt.emit("node.progress", f"{_describe(call.model, model, fault)}; trying again")
        await asyncio.sleep(wait)


async def _try(
    attempt: Attempt, settings: Settings, call: Call, dialect: Dialect, backoff: float
) -> Answer:
    """Make one request, with its tokens and money reserved before and settled after."""
    if "openai" not in sys.modules:  # it takes over a second, in which other nodes should run
        await asyncio.to_thread(import_module, "openai")
    from pentabus.agents.models.exchange import exchange

    model = settings.model(call.model)
    prompt, limit = prompt_tokens(call.messages), call.max_tokens or model.output_tokens
    limit = min(limit, model.max_output_tokens or limit)
    if dialect.truncates or "context_tokens" in model.model_fields_set:
        if prompt >= model.context_tokens:
            raise Fault(
                f"has a context of {model.context_tokens:,} tokens (setting context_tokens), "
                f"too small for a prompt of about {prompt:,}",
                "final",
            )
        limit = min(limit, model.context_tokens - prompt)
    body = _body(model, call, dialect, limit)
    reserve = Reserve(call.model, _priced(model, prompt, limit), model.rpm, model.tpm)
    async with attempt.spend(reserve) as spending:
        try:
            reply = await exchange(model, body, call.listener.hear, settings.limits.output_bytes)
        except Fault as fault:
            if fault.kind == "quota":
                fault.kind = "limited" if dialect.quota_returns else "down"
            if fault.kind == "limited":
                spending.pause = min(fault.retry_after or backoff, model.timeout_seconds)
            if not fault.worked:
                spending.used = Usage()
            raise
        counts = reply.counted or (prompt, min(count_tokens(reply.said), limit))
        spending.used = replace(_priced(model, *counts), estimated=not reply.counted)
    if reply.finish == "content_filter":
        raise Fault(f"declined to answer: {reply.said or 'its content filter stopped it'}", "final")
    if reply.finish == "length":
        setting = f"models.{call.model}.max_output_tokens"
        origin = "max_tokens" if limit == call.max_tokens else f"setting {setting}"
        return Answer(reply.text, f"the reply was cut off at {limit:,} tokens ({origin})")
    return Answer(reply.text)


def _body(model: ModelSettings, call: Call, dialect: Dialect, limit: int) -> dict[str, Json]:
    body: dict[str, Json] = {}
    if dialect.temperature:
        body["temperature"] = call.temperature
    if dialect.stream and dialect.stream_options:
        body["stream_options"] = {"include_usage": True}
    if response_format := _response_format(call, dialect):
        body["response_format"] = response_format
    fixed = {"model": model.name, "messages": call.messages, "stream": dialect.stream}
    return {**body, **model.options, **fixed, dialect.limit_field: limit}


def _response_format(call: Call, dialect: Dialect) -> dict[str, Json] | None:
    if call.schema is not None and dialect.structure == "json_schema":
        return {"type": "json_schema", "json_schema": {"name": "reply", "schema": call.schema}}
    if call.schema and dialect.structure == "json_object" and call.schema.get("type") == "object":
        return {"type": "json_object"}
    return None


def _priced(model: ModelSettings, prompt: int, completion: int) -> Usage:
    price = model.price or Price()
    return Usage(prompt, completion, (prompt * price.input + completion * price.output) / 1e6)


def _describe(key: str, model: ModelSettings, fault: Fault) -> str:
    """Word a fault. Servers quote a key that they refuse, whole or with its middle starred out."""
    server = re.sub(r"(?<=//)[^/]*@|\?.*", "", model.base_url or OPENAI_URL)
    text = fault.text
    if len(secret := (model.api_key or "").strip()) > len("ollama"):  # shorter: a placeholder
        text = text.replace(secret, "[key]")
    text = re.sub(r"[\w-]*\*{4,}[\w-]*", "[key]", shorten(text, 600))
    return f'the model "{key}" at {server} {" ".join(text.split())}'
