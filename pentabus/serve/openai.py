"""The OpenAI API: each agent is a model, and each chat completion is a job."""

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from itertools import pairwise
from time import time
from typing import Literal

from pydantic import BaseModel, Field
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Route

from pentabus.serve import files
from pentabus.serve.chat import Message, job_fields, without_failed_tries
from pentabus.serve.errors import RefusedError
from pentabus.serve.gate import visitor_of
from pentabus.serve.jobs import Jobs
from pentabus.serve.questions import APPROVE, REFERENCE, Question
from pentabus.serve.replies import Reply, is_out_of_budget
from pentabus.serve.streams import EventStream, read_body
from pentabus.shared.errors import PentabusError
from pentabus.shared.values import Json, dump

# The protocol has no state, so a reply that asks ends with a line that names its question.
_LAST_LINE = re.compile(rf"\((approval|question) ({REFERENCE.pattern})\)\s*\Z")
_HELD_BACK_SECONDS = 5
_DAY_SECONDS = 86_400


class _Schema(BaseModel):
    value: dict[str, Json] = Field(default={"type": "object"}, alias="schema")


class _Format(BaseModel):
    type: Literal["text", "json_object", "json_schema"] = "text"
    json_schema: _Schema = _Schema()


class _StreamOptions(BaseModel):
    include_usage: bool | None = None


class _Completion(BaseModel):
    """The agent's settings choose the tools and the sampling, so those fields are ignored."""

    model: str
    messages: list[Message] = Field(max_length=10_000)
    stream: bool | None = None
    stream_options: _StreamOptions | None = None
    response_format: _Format | None = None
    n: Literal[1] | None = None


def error_body(error: RefusedError) -> Json:
    kinds = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
    kind = kinds.get(
        error.status, "server_error" if error.status >= 500 else "invalid_request_error"
    )
    return {"error": {"message": str(error), "type": kind, "param": None, "code": error.code}}


@asynccontextmanager
async def routes(jobs: Jobs) -> AsyncIterator[list[BaseRoute]]:
    started, has_cap = int(time()), jobs.settings.budget.per_user.model_fields_set

    def model(name: str) -> Json:
        jobs.agent(name)
        about = {"owned_by": "pentabus", "description": jobs.agents[name].description}
        return {"id": name, "object": "model", "created": started, **about}

    async def models(request: Request) -> Response:
        if name := request.path_params.get("name"):
            return JSONResponse(model(name))
        return JSONResponse({"object": "list", "data": [*map(model, jobs.agents)]})

    async def complete(request: Request) -> Response:
        asked = await read_body(request, _Completion, jobs.settings.limits)
        reply = await _reply(jobs, request, asked)
        head = {"id": f"chatcmpl-{reply.job.id}", "created": int(time()), "model": asked.model}

        async def last_words() -> str:
            if reply.question:
                return _asking(reply.question)
            if not (reply.result and reply.visitor.front_key) or reply.spec.output_schema:
                return ""
            since = reply.result.submitted_at or 0
            return await asyncio.to_thread(files.links, jobs.settings.workspace, request, since)

        if asked.stream and not (has_cap and await _is_turned_away(reply)):
            counts = bool(asked.stream_options and asked.stream_options.include_usage)
            return EventStream(_chunks(reply, head, counts, last_words))
        await reply.complete()
        reply.delivered()
        _raise_failure(reply)
        text = reply.output + await last_words()
        message = {"role": "assistant", "content": reply.notice + text}
        choices = [{"index": 0, "message": message, "finish_reason": "stop"}]
        whole = {"object": "chat.completion", "choices": choices, "usage": _usage(reply)}
        return JSONResponse(head | whole)

    yield [
        Route("/v1/models", models),
        Route("/v1/models/{name:path}", models),
        Route("/v1/chat/completions", complete, methods=["POST"]),
        *files.routes(jobs.settings.workspace, jobs.keys.of_fronts),
    ]


async def _reply(jobs: Jobs, request: Request, asked: _Completion) -> Reply:
    visitor, messages = visitor_of(request), without_failed_tries(asked.messages)
    if len(messages) > 1 and (found := _last_line(messages[-2])):
        text = messages[-1].text
        return await jobs.answer(visitor, asked.model, found[2], lambda q: q.read(text))
    fields = job_fields(_without_approvals(messages))
    if (wanted := asked.response_format) and wanted.type != "text":
        fields["output_schema"] = wanted.json_schema.value
    key = request.headers.get("idempotency-key")
    is_retry = request.headers.get("x-stainless-retry-count", "0") != "0"  # the official clients
    return await jobs.start(visitor, asked.model, fields, key, is_retry=is_retry)


def _last_line(message: Message) -> re.Match[str] | None:
    return _LAST_LINE.search(message.text[-300:]) if message.role == "assistant" else None


def _without_approvals(messages: list[Message]) -> list[Message]:
    """A model that read our requests for approval would write some itself, and call nothing."""
    kept: list[Message] = []
    for before, message in pairwise([Message(role="system"), *messages]):
        if found := _last_line(message):
            if found[1] == "question":
                kept.append(
                    Message(role="assistant", content=message.text[: -len(found[0])].strip())
                )
        elif not (_last_line(before) and message.text.strip() == APPROVE):
            kept.append(message)
    return kept


def _asking(question: Question) -> str:
    kind = "approval" if question.is_approval else "question"
    return f"{question.text}\n\n({kind} {question.reference})"


async def _chunks(
    reply: Reply, head: dict[str, Json], counts: bool, last_words: Callable[[], Awaitable[str]]
) -> AsyncIterator[str]:
    def frame(**fields: Json) -> str:
        return f"data: {dump({**head, 'object': 'chat.completion.chunk', **fields})}\n\n"

    def chunk(finish: str | None = None, **delta: str) -> str:
        return frame(choices=[{"index": 0, "delta": delta, "finish_reason": finish}])

    yield chunk(role="assistant", content="")
    gap = ""
    try:
        async for piece in reply.follow():
            if isinstance(piece, str):
                gap = "" if piece.endswith("\n\n") else "\n\n"
                yield chunk(content=piece)
        _raise_failure(reply)
    except PentabusError as error:
        end = f"data: {dump(error_body(RefusedError.of(error)))}\n\n"
    else:
        end = chunk(content=gap + text.lstrip("\n")) if (text := await last_words()) else ""
        end += chunk("stop") + (frame(choices=[], usage=_usage(reply)) if counts else "")
    yield f"{end}data: [DONE]\n\n"
    if reply.question or reply.result:
        reply.delivered()


async def _is_turned_away(reply: Reply) -> bool:
    """A stream has the status 200, so hold it back until the user's budget has let a call by."""
    with suppress(TimeoutError):
        async with asyncio.timeout(_HELD_BACK_SECONDS):
            async for event in reply.job.events(reply.after, wait=not reply.question):
                if event.type in ("text.delta", "model.used"):
                    return False
            return is_out_of_budget(await reply.job.status())
    return False


def _raise_failure(reply: Reply) -> None:
    if not (reply.result and reply.error):
        return
    headers = {"x-should-retry": "false"}
    if is_out_of_budget(reply.result):
        headers["retry-after"] = str(_DAY_SECONDS - int(time()) % _DAY_SECONDS)
        raise RefusedError(429, "insufficient_quota", reply.error, headers)
    status = 400 if reply.result.refused else 500
    raise RefusedError(status, f"job_{reply.result.status}", reply.error, headers)


def _usage(reply: Reply) -> Json:
    usage = reply.usage
    counts = {"prompt_tokens": usage.prompt_tokens, "completion_tokens": usage.completion_tokens}
    return counts | {"total_tokens": usage.tokens}
