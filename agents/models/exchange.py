"""One HTTP request to a model, under our own deadlines. Only this module imports the SDK."""

import asyncio
import ssl
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from functools import cache

import httpx2
import openai
from pydantic import BaseModel, Field

from pentabus.agents.models.faults import Fault
from pentabus.agents.models.servers import BROKEN_OFF, OPENAI_URL, OVERFLOW
from pentabus.agents.models.text import ThoughtFilter
from pentabus.agents.models.tool_calls import Piece, ToolCall, ToolCalls
from pentabus.agents.models.written_calls import WrittenCalls
from pentabus.shared.settings import ModelSettings
from pentabus.shared.values import Json, dump, load

_CONNECT_SECONDS = 10


class _Words(BaseModel):
    content: str | None = None
    refusal: str | None = None
    reasoning: Json = None
    reasoning_content: Json = None
    tool_calls: list[Piece] | None = None


class _Choice(BaseModel):
    delta: _Words | None = None
    message: _Words | None = None
    finish_reason: str | None = None


class _Counts(BaseModel):
    prompt_tokens: int | None = Field(None, ge=0)
    completion_tokens: int | None = Field(None, ge=0)
    total_tokens: int | None = None


class _Chunk(BaseModel):
    """A piece of a stream, or a whole reply. The SDK checks neither."""

    choices: list[_Choice] | None = None
    usage: _Counts | None = None


@dataclass(slots=True)
class Reply:
    text: str
    finish: str
    counted: tuple[int, int] | None  # tokens of prompt and completion, if the server says
    said: str  # with the thoughts and the calls, which cost tokens too
    calls: list[ToolCall]
    reasoning: str  # its `reasoning_content`, which DeepSeek wants back

    @property
    def message(self) -> dict[str, Json]:
        calls = [call.as_sent() for call in self.calls]
        parts = {"tool_calls": calls, "reasoning_content": self.reasoning}
        return {"role": "assistant", "content": self.text, **{k: v for k, v in parts.items() if v}}


async def exchange(
    model: ModelSettings,
    body: dict[str, Json],
    hear: Callable[[str], Awaitable[None]],
    most_bytes: int,
) -> Reply:
    """Send `body`, pass the reply's text to `hear` as it comes, and return it or raise a Fault."""
    clock = asyncio.get_running_loop().time
    end = clock() + model.timeout_seconds
    setting, due = "first_token_seconds", clock() + model.first_token_seconds
    thoughts, text, said, size = ThoughtFilter(), list[str](), list[str](), 0
    calls, reasoning = ToolCalls(), list[str]()
    tools = {t["function"]["name"]: t["function"] for t in body.get("tools", ()) if "function" in t}
    written = WrittenCalls(tools)
    finish = counted = None
    async with aclosing(_chunks(model, body)) as chunks:
        while True:
            try:
                # The SDK's timeout is per read, so keep-alives would extend it for ever.
                async with asyncio.timeout_at(min(end, due) if body["stream"] else end):
                    chunk = await anext(chunks, None)
            except TimeoutError:
                if finish:
                    break
                if end <= due or not body["stream"]:
                    setting = "timeout_seconds"
                waited = f"timed out after {getattr(model, setting):g} s (setting {setting})"
                raise Fault(waited, "down" if setting == "timeout_seconds" else "passing") from None
            if chunk is None:
                break
            if (usage := chunk.usage) and usage.prompt_tokens:
                # Gemini leaves its thoughts out of completion_tokens, and bills them.
                rest = (usage.total_tokens or 0) - usage.prompt_tokens
                counted = usage.prompt_tokens, max(usage.completion_tokens or 0, rest)
            for choice in (chunk.choices or [])[:1]:
                whole = choice.message and not choice.delta
                reason = (choice.finish_reason or "").partition(":")[0]  # Gemini adds a cause
                finish = reason or ("stop" if whole else finish)
                words = choice.delta or choice.message or _Words()
                finish = "content_filter" if words.refusal else finish
                thought = words.reasoning or words.reasoning_content or words.refusal or ""
                called = "".join(map(calls.feed, words.tool_calls or ()))
                reasoning.append(str(words.reasoning_content or ""))
                if piece := f"{thought}{words.content or ''}{called}":
                    said.append(piece)
                    if (size := size + len(piece)) > most_bytes:
                        raise Fault("sent too much (setting limits.output_bytes)", "final")
                    if spoken := written.feed(thoughts.feed(words.content or "")):
                        text.append(spoken)
                        await hear(spoken)
                    setting, due = "stall_seconds", clock() + model.stall_seconds
    if finish in BROKEN_OFF:
        raise Fault(f'broke off its reply with the finish_reason "{finish}"', "passing")
    if not (finish or counted):  # usage comes last, so it too marks the end
        raise Fault("broke off its reply before a finish_reason", "passing")
    spoken = written.feed(thoughts.finish())
    rest, found = written.finish()
    if spoken := spoken + rest:
        text.append(spoken)
        await hear(spoken)
    for call in (made := calls.calls or found):
        call.mend(tools.get(call.name, {}).get("parameters", {}))
    return Reply("".join(text), finish or "stop", counted, "".join(said), made, "".join(reasoning))


async def _chunks(model: ModelSettings, body: dict[str, Json]) -> AsyncGenerator[_Chunk]:
    # A client for each call: a shared pool slows down with hundreds of streams open.
    client = openai.AsyncOpenAI(
        base_url=model.base_url or OPENAI_URL,
        api_key=(model.api_key or "").strip() or "none",
        max_retries=0,
        timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
        http_client=openai.DefaultAsyncHttpxClient(verify=_certificates()),
    )
    answered = False
    try:
        async with client:
            stream = await client.post(
                "/chat/completions",
                body=body,
                cast_to=object,
                stream=True,
                stream_cls=openai.AsyncStream[object],
            )
            answered = True
            async with stream:
                if "json" in stream.response.headers.get("content-type", ""):
                    yield _checked(load(await stream.response.aread()), whole=True)
                    return
                empty = True
                async for data in stream:
                    empty = False
                    yield _checked(data, whole=False)
                if empty and "event-stream" not in stream.response.headers.get("content-type", ""):
                    raise Fault("sent no chat completion; check base_url", "down", worked=False)
    except openai.APIStatusError as error:
        wait = _retry_after(error.response.headers)
        raise Fault.refusal(error.status_code, error.body, wait) from None
    except (openai.APIConnectionError, httpx2.HTTPError) as error:
        cause = error.__cause__ or error
        sent = answered or not isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout)
        what = "broke off its reply" if sent else "cannot be reached"
        advice = "" if sent else "; start the server, or check its base_url"
        text = f"{what}: {str(cause) or type(cause).__name__}{advice}"
        raise Fault(text, "passing", sent) from None
    except openai.APIError as error:
        if OVERFLOW.search(dump(error.body)):  # a server may open the stream before it counts
            raise Fault.refusal(200, error.body, None) from None
        raise Fault(f"broke off its reply: {error.message}", "passing") from None
    except ValueError:
        if not answered:
            raise Fault("cannot be called; check base_url and api_key", "down", False) from None
        raise Fault("sent something that is not a chat completion", "passing") from None


@cache
def _certificates() -> ssl.SSLContext:
    """Loading them is most of what a new client costs."""
    return httpx2.create_ssl_context()


def _checked(data: Json, whole: bool) -> _Chunk:
    if isinstance(data, list) and data:  # Gemini's errors
        data = data[0]
    if isinstance(data, dict) and (data.get("error") or (whole and not data.get("choices"))):
        if not whole:
            raise Fault(f"broke off its reply: {dump(data['error'])}", "passing")
        raise Fault.refusal(200, data, None)
    return _Chunk.model_validate(data)


def _retry_after(headers: httpx2.Headers) -> float | None:
    with suppress(ValueError, KeyError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with suppress(ValueError, KeyError):
        return max(0.0, float(headers["retry-after"]))
    with suppress(ValueError, KeyError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
