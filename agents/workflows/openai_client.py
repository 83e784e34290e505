"""An OpenAI client whose chat completions are steps, and the tool that makes such a request."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from hashlib import sha256
from typing import TYPE_CHECKING, Any

from pentabus.agents.tools.toolbox import Context, tool
from pentabus.shared.configuration import model_named
from pentabus.shared.errors import InputError, PentabusError
from pentabus.shared.messages import Usage
from pentabus.shared.plans.workflows import CHAT
from pentabus.shared.values import Json, dump, load

if TYPE_CHECKING:
    from openai import AsyncOpenAI

    from pentabus.agents.models.request import Answer

_MOST_CHOICES = 128
_DAY = 24 * 3600  # the model call has its own timeouts, and may first wait for a rate limit


def client_for(step: Callable[[str, dict[str, Any]], Awaitable[Json]]) -> "AsyncOpenAI":
    import httpx2
    import openai

    async def answer(request: httpx2.Request) -> httpx2.Response:
        if not request.url.path.endswith("/chat/completions"):
            refusal = f"flow.openai() serves only chat completions, and not {request.url.path}"
            return httpx2.Response(400, json={"error": {"message": refusal}})
        body = load(await request.aread())
        streams, _ = body.pop("stream", False), body.pop("stream_options", None)
        try:
            reply = await step(CHAT, {"request": body})
        except PentabusError as error:
            return httpx2.Response(400, json={"error": {"message": str(error)}})
        if not streams:
            return httpx2.Response(200, json=reply)
        events = f"data: {dump(_as_chunk(reply))}\n\ndata: [DONE]\n\n"
        return httpx2.Response(200, text=events, headers={"content-type": "text/event-stream"})

    client = openai.AsyncOpenAI(
        api_key="none",
        base_url="http://flow.invalid/v1",
        max_retries=0,
        timeout=None,
        http_client=httpx2.AsyncClient(transport=httpx2.MockTransport(answer), trust_env=False),
    )
    client._platform = "Unknown"  # or the SDK would look it up on a thread
    return client


@tool(name=CHAT, read_only=True, timeout=_DAY)
async def chat(request: dict[str, Json], ctx: Context) -> Json:
    """Make one request of the chat protocol, within the job's budget and the model's limits."""
    from pentabus.agents.models.client import ModelCall, complete
    from pentabus.agents.models.deltas import Deltas

    settings, rest = ctx.settings, dict(request)
    model = model_named(settings, name := str(rest.pop("model", "default")))
    key = next(
        (k for k, known in settings.models.items() if known is model or known.name == name), name
    )
    settings.models.setdefault(key, model)
    caps = [rest.pop(field, None) for field in ("max_completion_tokens", "max_tokens")]
    cap, tools = caps[0] or caps[1], rest.pop("tools", None) or []
    messages, temperature = rest.pop("messages"), rest.pop("temperature", None)
    if type(count := rest.pop("n", None) or 1) is not int or not 0 < count <= _MOST_CHOICES:
        raise InputError(f"n must be a whole number from 1 to {_MOST_CHOICES}")
    call = ModelCall(
        key, messages, temperature, None, cap, tools=tools, firm=bool(cap), options=rest
    )
    with Deltas(ctx.attempt) as deltas:
        replies = [await complete(ctx.attempt, settings, replace(call, listener=deltas))]
    # Many servers ignore `n`, and a budget must have room for each reply, so each is a request.
    replies += [await complete(ctx.attempt, settings, call) for _ in range(count - 1)]
    used = sum((reply.usage for reply in replies), Usage())
    return {
        "id": ctx.idempotency_key,
        "object": "chat.completion",
        "created": int(ctx.attempt.submitted_at),
        "model": settings.models[key].name,
        "choices": [_choice(at, reply, ctx.idempotency_key) for at, reply in enumerate(replies)],
        "usage": {
            "prompt_tokens": used.prompt_tokens,
            "completion_tokens": used.completion_tokens,
            "total_tokens": used.tokens,
            "prompt_tokens_details": {"cached_tokens": used.cached_tokens},
        },
    }


def _choice(index: int, reply: "Answer", step: str) -> Json:
    message: dict[str, Json] = {"role": "assistant", "content": reply.text or None}
    if reply.reasoning:
        message["reasoning_content"] = reply.reasoning
    for at, call in enumerate(reply.calls):
        call.id = call.id or sha256(f"{step}/{index}/{at}".encode()).hexdigest()[:9]
        message.setdefault("tool_calls", []).append(call.as_sent())
    finish = "length" if reply.cut else "tool_calls" if reply.calls else "stop"
    return {"index": index, "message": message, "finish_reason": finish}


def _as_chunk(reply: Json) -> Json:
    """Only a whole reply is recorded, so a stream has one piece."""
    choices = [dict(choice) for choice in reply["choices"]]
    for choice in choices:
        delta = choice["delta"] = choice.pop("message")
        for index, call in enumerate(delta.get("tool_calls", ())):
            call["index"] = index
    return reply | {"object": "chat.completion.chunk", "choices": choices}
