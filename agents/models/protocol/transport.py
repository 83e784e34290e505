"""Send one HTTP request to a model, with timeouts, through OpenAI's or Anthropic's SDK."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable
from contextlib import aclosing
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import httpx2
from pydantic_core import to_json

from pentabus.agents.models.faults import Fault
from pentabus.agents.models.protocol import messages, responses
from pentabus.agents.models.protocol.caching import with_caching
from pentabus.agents.models.protocol.plain_names import with_plain_names
from pentabus.agents.models.protocol.reasoning import with_reasoning
from pentabus.agents.models.protocol.reply import Chunk, Completion, Reader
from pentabus.agents.models.providers.probes import certificates
from pentabus.agents.models.providers.quirks import (
    BROKEN_OFF,
    MISCALLED,
    Address,
    Dialect,
    address_of,
)
from pentabus.shared.plumbing.clients import Clients
from pentabus.shared.plumbing.retry_after import retry_after
from pentabus.shared.settings import ModelSettings
from pentabus.shared.values import Json, load

_CONNECT_SECONDS = 10


@dataclass(frozen=True, slots=True)
class _Request:
    """A request in the form of one API, and how to read its reply."""

    route: str
    body: dict[str, Json]
    needed: str  # a field that every whole reply has
    translate: Callable[[Json, bool], Iterable[Json]]  # an event or a whole reply, into chunks


async def exchange(
    clients: Clients,
    dialect: Dialect,
    reader: Reader,
    restart: Callable[[], bool],
    hear_held: Callable[[str | None, str], Awaitable[None]],
    model: ModelSettings,
    body: dict[str, Json],
    hear: Callable[[str], Awaitable[None]],
    most_bytes: int,
) -> Completion:
    """Send `body`, pass the reply's text to `hear` as it comes, and return it or raise a Fault."""
    clock = asyncio.get_running_loop().time
    end = clock() + model.timeout_seconds
    setting, due = "first_token_seconds", clock() + model.first_token_seconds
    async with aclosing(_chunks(clients, model, dialect, body)) as chunks:
        while True:
            try:
                # The SDK's timeout is per read, so keep-alives would extend it for ever.
                async with asyncio.timeout_at(min(end, due) if body["stream"] else end):
                    chunk = await anext(chunks, None)
            except TimeoutError:
                if reader.finish:
                    break
                if end <= due or not body["stream"]:
                    setting = "timeout_seconds"
                waited = f"timed out after {getattr(model, setting):g} s (setting {setting})"
                raise Fault(waited, "down" if setting == "timeout_seconds" else "passing") from None
            except Fault as fault:
                if fault.kind != "mistake":
                    raise
                if reader.salvage(fault.written):
                    break
                return Completion(fault.text, MISCALLED, None, fault.text, [], "")
            if chunk is None:
                break
            size, retracted = reader.size, reader.thoughts.retracted
            spoken = reader.feed(chunk)
            if reader.size > most_bytes:
                raise Fault("sent too much (setting limits.output_bytes)", "final")
            if reader.thoughts.retracted and not retracted:
                model.learnt["opens_in_thought"] = True
                if not restart():
                    raise Fault("began with reasoning that was taken for its reply", "final")
            if spoken:
                await hear(spoken)
            if held := reader.take_held():
                await hear_held(*held)
            if chunk.may_pause:
                setting, due = "first_token_seconds", clock() + model.first_token_seconds
            elif reader.size > size or chunk.busy:
                setting, due = "stall_seconds", clock() + model.stall_seconds
    if reader.finish in BROKEN_OFF:
        raise Fault(f'broke off its reply with the finish_reason "{reader.finish}"', "passing")
    if not (reader.finish or reader.counted):  # usage comes last, so it too marks the end
        raise Fault("broke off its reply before a finish_reason", "passing")
    spoken, reply = reader.close()
    if spoken:
        await hear(spoken)
    return reply


async def _chunks(
    clients: Clients, model: ModelSettings, dialect: Dialect, body: dict[str, Json]
) -> AsyncGenerator[Chunk]:
    address, sdk = address_of(model, dialect.api), import_module(dialect.sdk)
    request = _translated(body, dialect, address)
    answered, key = False, (model.api_key or "").strip()
    try:
        async with clients.one(
            (sdk, repr(address), key), lambda: _client(sdk, address, key)
        ) as client:
            stream = await client.post(
                request.route,
                content=to_json(request.body, inf_nan_mode="null"),
                cast_to=object,
                stream=True,
                stream_cls=sdk.AsyncStream[object],
            )
            answered = True
            async with stream:
                if "json" in stream.response.headers.get("content-type", ""):
                    for chunk in _parse(load(await stream.response.aread()), request, whole=True):
                        yield chunk
                    return
                empty = True
                async for data in stream:
                    empty = False
                    for chunk in _parse(data, request, whole=False):
                        yield chunk
                if empty and "event-stream" not in stream.response.headers.get("content-type", ""):
                    raise Fault("sent no chat completion; check base_url", "down", worked=False)
    except (sdk.APIConnectionError, httpx2.HTTPError) as error:
        cause = error.__cause__ or error
        sent = answered or not isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout)
        what = "broke off its reply" if sent else "cannot be reached"
        advice = "" if sent else "; start the server, or check its base_url"
        text = f"{what}: {str(cause) or type(cause).__name__}{advice}"
        raise Fault(text, "passing", sent) from None
    except sdk.APIError as error:
        if answered or not isinstance(error, sdk.APIStatusError):
            raise Fault.in_stream(error.body) from None
        wait = retry_after(error.response.headers)
        raise Fault.refusal(error.status_code, error.body, wait) from None
    except (ValueError, httpx2.InvalidURL):
        if not answered:
            raise Fault("cannot be called; check base_url and api_key", "down", False) from None
        raise Fault("sent something that is not a chat completion", "passing") from None


def _translated(chat: dict[str, Json], dialect: Dialect, address: Address) -> _Request:
    chat = with_plain_names(with_caching(chat, dialect), dialect.plain_names)
    if dialect.api == "messages":
        body, seal = messages.request(chat, dialect)
        return _Request("/messages", body, "stop_reason", messages.Events(seal).chunks)
    if dialect.api == "responses":
        body = responses.request(chat, dialect.limit_field, dialect.takes_thoughts)
        body["model"] = address.deployment or body["model"]
        return _Request("/responses", body, "status", responses.chunks)
    body = chat | {"messages": with_reasoning(chat["messages"], dialect)}
    return _Request("/chat/completions", body, "choices", lambda data, whole: [data])


def _client(sdk: Any, address: Address, key: str) -> Any:
    headers = address.key_headers(key)
    # A redirect would take a key in a header of its own along to another host.
    http = sdk.DefaultAsyncHttpxClient(verify=certificates(), follow_redirects=not headers)
    options = {
        "base_url": address.url,
        "api_key": key or "none",
        "default_query": address.query,
        "default_headers": headers,
        "max_retries": 0,
        "timeout": httpx2.Timeout(None, connect=_CONNECT_SECONDS),
        "http_client": http,
    }
    if sdk.__name__ == "anthropic":
        return sdk.AsyncAnthropic(**options, open_telemetry=False)  # the Coordinator makes spans
    return sdk.AsyncOpenAI(**options)


def _parse(data: Json, request: _Request, whole: bool) -> list[Chunk]:
    if isinstance(data, list) and data:  # Gemini's errors
        data = data[0]
    if isinstance(data, dict) and (data.get("error") or (whole and not data.get(request.needed))):
        raise Fault.refusal(200, data, None) if whole else Fault.in_stream(data)
    try:
        return [Chunk.model_validate(chunk) for chunk in request.translate(data, whole)]
    except (LookupError, TypeError, AttributeError):
        raise Fault(f"sent something that is no reply of {request.route}", "passing") from None
