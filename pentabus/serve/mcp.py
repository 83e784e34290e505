"""MCP over streamable HTTP: each agent is a tool, as in `pentabus mcp`, and each call is a job."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from itertools import count
from typing import cast

from mcp import types
from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.auth.provider import AccessToken
from mcp.server.context import ServerRequestContext
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from pydantic import Field
from starlette.requests import Request
from starlette.routing import BaseRoute, Route
from starlette.types import Receive, Scope, Send

from pentabus.serve.errors import RefusedError
from pentabus.serve.gate import visitor_of
from pentabus.serve.jobs import Jobs
from pentabus.serve.questions import Decision, Question
from pentabus.serve.replies import Reply
from pentabus.servers import mcp_tools
from pentabus.shared.errors import PentabusError
from pentabus.shared.plumbing.validation import validate
from pentabus.shared.result import Waiting


class _Task(mcp_tools.Task):
    reply_to: str = Field("", description="Give this only when an earlier result tells you to")


class _Endpoint:
    def __init__(self, sessions: StreamableHTTPSessionManager) -> None:
        self._sessions = sessions

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """The SDK lets only the `user` that opened a session use it."""
        owner = AccessToken(token="", client_id=visitor_of(Request(scope)).user, scopes=[])
        await self._sessions.handle_request(
            {**scope, "user": AuthenticatedUser(owner)}, receive, send
        )


@asynccontextmanager
async def routes(jobs: Jobs) -> AsyncIterator[list[BaseRoute]]:
    server = mcp_tools.build_server(jobs.agents, _Task, partial(_call, jobs))
    most = jobs.settings.limits.job_bytes
    sessions = StreamableHTTPSessionManager(server, max_request_body_size=most)
    async with sessions.run():
        yield [Route("/mcp", _Endpoint(sessions))]


async def _call(
    jobs: Jobs, context: ServerRequestContext, params: types.CallToolRequestParams
) -> types.CallToolResult | types.InputRequiredResult:
    session, numbers = context.session, count(1)
    try:
        reply = await _open(jobs, cast(Request, context.request), params)
        while True:
            async for piece in reply.follow():
                if not isinstance(piece, str) and (note := mcp_tools.progress(piece)):
                    await session.report_progress(next(numbers), message=note)
            question = reply.question
            if not question or question.is_for_operator or not mcp_tools.can_ask(session):
                reply.delivered()
                return _result(reply)
            form = mcp_tools.form(_waiting(question))
            if not session.can_send_request:  # MCP from 2026-07-28 on
                reply.delivered()
                asking: types.InputRequests = {"0": types.ElicitRequest(params=form)}
                state = question.reference
                return types.InputRequiredResult(input_requests=asking, request_state=state)
            said = await session.elicit_form(
                form.message, form.requested_schema, context.request_id
            )
            first, read = reply, partial(_read, said)
            reply = await jobs.answer(first.visitor, params.name, question.reference, read)
            reply.on_delivery = first.on_delivery
    except PentabusError as error:
        return mcp_tools.failure(RefusedError.of(error))


async def _open(jobs: Jobs, request: Request, params: types.CallToolRequestParams) -> Reply:
    visitor, agent = visitor_of(request), params.name
    if params.request_state:
        said = (params.input_responses or {}).get("0")
        return await jobs.answer(visitor, agent, params.request_state, partial(_read, said))
    task = validate(_Task, params.arguments or {})
    if task.reply_to:  # a model wrote this, and only a person approves
        answer = Decision("answer", task.goal)
        return await jobs.answer(
            visitor, agent, task.reply_to, lambda asked: None if asked.is_approval else answer
        )
    fields = task.model_dump(exclude_defaults=True)
    return await jobs.start(visitor, agent, fields, request.headers.get("idempotency-key"))


def _waiting(question: Question) -> Waiting:
    return Waiting(
        node=question.event.node or "",
        action=question.action,
        input=question.input,
        needs="approval" if question.is_approval else "answer",
        reason=question.reason,
    )


def _read(said: object, question: Question) -> Decision:
    given = mcp_tools.consent(_waiting(question), said)
    if isinstance(given, str):
        return Decision("answer", given)
    return Decision("approve") if given else Decision("reject", mcp_tools.DECLINED)


def _result(reply: Reply) -> types.CallToolResult:
    if reply.result:
        return mcp_tools.result(reply.result)
    question = cast(Question, reply.question)
    again = f'call this tool again with reply_to "{question.reference}"'
    if question.is_approval:
        then = f"Once an operator has decided (`{question.command}`), {again}."
    else:
        then = f"To answer, {again} and the answer as the goal."
    return types.CallToolResult(
        content=[types.TextContent(text=f"{question.subject}\n\n{then}")],
        structured_content={
            "id": reply.job.id,
            "status": "waiting",
            "reply_to": question.reference,
        },
    )
