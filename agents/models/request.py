"""One request to a model: its body, its reservation in the job's budget, and its record."""

import asyncio
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from pentabus.agents.models.account import Account
from pentabus.agents.models.faults import TOO_LONG, Fault
from pentabus.agents.models.media import as_recorded, with_parts
from pentabus.agents.models.protocol.tool_calls import ToolCall
from pentabus.agents.models.providers.known_models import priced
from pentabus.agents.models.providers.quirks import MISCALLED, THOUGHT_OUT, Dialect
from pentabus.agents.models.providers.window import OLLAMA_DEFAULT
from pentabus.agents.models.text import Message, count_tokens, prompt_tokens
from pentabus.shared.errors import SettingsError
from pentabus.shared.messages import Reserve, Usage
from pentabus.shared.plumbing.loading import load_module
from pentabus.shared.plumbing.media import Media
from pentabus.shared.providers import provider_of, url_of
from pentabus.shared.records import Exchange
from pentabus.shared.settings import ModelSettings, Settings
from pentabus.shared.values import Json, shorten

_OVERCOUNT = 2  # about the most by which `count_tokens` errs
_imported: set[str] = set()  # sys.modules also lists one that another thread is still importing


class Listener:
    """Receives a reply as it streams."""

    async def hear(self, text: str) -> None:
        pass

    async def hear_held(self, tool: str | None, text: str) -> None:
        """Take a piece of the first call's arguments, or of text that may yet prove to be calls."""

    def restart(self) -> bool:
        """Discard the reply so far, before a retry. Return False if it is too late to retry."""
        return True


@dataclass(frozen=True, slots=True)
class ModelCall:
    model: str  # its key under `models`
    messages: list[Message]
    temperature: float | None
    schema: dict[str, Json] | None = None  # not all servers see it: the messages must describe it
    max_tokens: int | None = None
    listener: Listener = field(default_factory=Listener)
    reasoning: str | None = None
    tools: list[dict[str, Json]] = field(default_factory=list)  # for native tool calling
    firm: bool = False  # the user set `max_tokens`, so it is never raised
    media: Sequence[Media] = ()
    options: dict[str, Json] = field(default_factory=dict)  # more fields of the request
    media_places: Sequence[int] = ()  # the message that each file follows; by default the last
    tokens: int | None = None  # of the messages and tools, if the caller has counted them

    @property
    def size(self) -> int:
        return self.tokens or prompt_tokens(self.messages, self.tools)


@dataclass(frozen=True, slots=True)
class Answer:
    text: str
    cut: str | None = None  # a message, if the output cap cut it off
    calls: list[ToolCall] = field(default_factory=list)
    reasoning: str = ""
    thought_out: bool = False  # it was cut off because reasoning used most of the cap
    usage: Usage = field(default_factory=Usage)


async def send(
    account: Account,
    settings: Settings,
    call: ModelCall,
    dialect: Dialect,
    prompt: int,
    limit: int,
    backoff: float,
) -> Answer:
    """Make one request, with its tokens and money reserved before and settled after."""
    if not account.stand_in and dialect.sdk not in _imported:
        # It takes over a second, in which other nodes should run.
        await asyncio.to_thread(_import_sdk, dialect.sdk)
    from pentabus.agents.models.protocol.reply import Reader
    from pentabus.agents.models.protocol.transport import exchange

    model = settings.model(call.model)
    if limit <= 0:
        # If the size was looked up, the caller may not have known it, and can shorten the prompt.
        raise Fault(
            f"has a context of {model.context_tokens:,} tokens (setting context_tokens), "
            f"too small for a prompt of about {prompt:,}",
            "final" if "context_tokens" in model.model_fields_set else "overflow",
        )
    body = _body(model, call, dialect, limit)
    # Writing to a cache costs more than plain input.
    most = priced(model, prompt, limit, stored=prompt if dialect.caching == "marks" else 0)
    most.cache_write_tokens = 0
    record = Exchange(*account.origin, call.model, as_recorded(body), error="it was stopped")
    record.context_tokens, record.provider = model.context_tokens, provider_of(model)
    async with account.spend(Reserve(call.model, most, model.rpm, model.tpm)) as spending:
        spending.used = replace(most, estimated=True)
        began, listener = time.monotonic(), call.listener
        reader = Reader(body.get("tools", []), dialect)
        try:
            ask = account.stand_in or partial(
                exchange, account.clients, dialect, reader, listener.restart, listener.hear_held
            )
            reply = await ask(model, body, listener.hear, settings.limits.output_bytes)
            if reader.is_ollamas and reply.counted and not dialect.truncates:
                _check_read(model, call, reply.counted[0])
        except Fault as fault:
            if fault.kind == "quota":
                fault.kind = "limited" if dialect.quota_returns else "down"
            if fault.kind == "limited":
                spending.pause = min(fault.retry_after or backoff, model.timeout_seconds)
            if not fault.worked:
                spending.used = Usage()
            record.error = describe(call.model, model, fault.text)
            raise
        else:
            counts = reply.counted or (prompt, min(count_tokens(reply.said), limit))
            used = priced(model, *counts, *reply.cached)
            spending.used = replace(used, estimated=not reply.counted)
            record.reply, record.finish, record.error = reply.message, reply.finish, None
        finally:
            record.seconds, record.usage = round(time.monotonic() - began, 3), spending.used
            record.thinking = reader.thinking or None
            record.received = (record.error and reader.received) or None
            spending.exchange = record
    if reply.finish == "content_filter":
        raise Fault(f"declined to answer: {reply.said or 'its content filter stopped it'}", "final")
    if reply.finish == MISCALLED:
        raise Fault(reply.text, "mistake")
    cut, thought_out = None, reply.finish == THOUGHT_OUT
    if reply.finish == "length" or thought_out:
        setting = f"models.{call.model}.max_output_tokens"
        origin = "max_tokens" if limit == call.max_tokens else f"setting {setting}"
        cut = f"the reply was cut off at {limit:,} tokens ({origin})"
        cut += ", most of them spent on reasoning" * thought_out
    return Answer(reply.text, cut, reply.calls, reply.reasoning, thought_out, spending.used)


def _check_read(model: ModelSettings, call: ModelCall, counted: int) -> None:
    """Ollama cuts a long prompt silently, and behind a gateway it cannot be asked for its size."""
    size = max(OLLAMA_DEFAULT, 1 << (counted - 1).bit_length())
    if call.size > _OVERCOUNT * size and "context_tokens" not in model.model_fields_set:
        text = f"{TOO_LONG}: Ollama read {counted:,} tokens of it, so its context length is {size}"
        raise Fault(text, "overflow" if call.listener.restart() else "final")


def _import_sdk(name: str) -> None:
    try:
        load_module(name)
    except ModuleNotFoundError:
        raise SettingsError(
            f"the {name} package is missing; type: pip install '.[{name}]'"
        ) from None
    _imported.add(name)


def _body(model: ModelSettings, call: ModelCall, dialect: Dialect, limit: int) -> dict[str, Json]:
    body: dict[str, Json] = {}
    if dialect.temperature and call.temperature is not None:
        body["temperature"] = call.temperature
    if dialect.reasoning and call.reasoning:
        body["reasoning_effort"] = call.reasoning
    messages = with_parts(call.messages, call.media, call.media_places, dialect)
    if call.tools:
        body["tools"] = call.tools
        if dialect.wants_thoughts:
            messages = [
                {"reasoning_content": "", **m} if m["role"] == "assistant" else m for m in messages
            ]
    if dialect.stream and dialect.stream_options:
        body["stream_options"] = {"include_usage": True}
    if form := response_format(call, dialect):
        body["response_format"] = form
    fixed = {"model": model.name, "messages": messages, "stream": dialect.stream}
    body = {**body, **model.options, **call.options, **fixed, dialect.limit_field: limit}
    body.pop("n", None)  # only one reply is read
    return body


def response_format(call: ModelCall, dialect: Dialect) -> dict[str, Json] | None:
    if call.schema is not None and dialect.structure == "json_schema":
        return {"type": "json_schema", "json_schema": {"name": "reply", "schema": call.schema}}
    is_object = call.schema and call.schema.get("type") == "object"
    if is_object and dialect.structure == "json_object" and dialect.api != "messages":
        return {"type": "json_object"}
    return None


def describe(key: str, model: ModelSettings, text: str) -> str:
    """Write an error message with API keys redacted. Servers quote them, whole or starred out."""
    server = re.sub(r"(?<=//)[^/]*@|\?.*", "", url_of(model))
    if len(secret := (model.api_key or "").strip()) > len("ollama"):  # shorter: a placeholder
        text = text.replace(secret, "[key]")
    text = re.sub(r"[\w-]*\*{4,}[\w-]*", "[key]", shorten(text, 600))
    return f'the model "{key}" at {server} {" ".join(text.split())}'
