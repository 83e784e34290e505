"""Call an MCP server's tool, and pause the node while a person answers the server's questions.

A server of the newest protocol ends the request with its questions, and takes a new one with the
answers. All that this needs is in the node's bookmark, so any worker can go on at any time.

An older server asks in the middle of a request, which may have had effects and is never sent again.
The worker holds it open, and other workers pass the answer on until it reaches that one.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from typing import Any

from mcp import Client, MCPError, types
from mcp.client.session import ClientRequestContext

from pentabus.agents.attempt import Attempt
from pentabus.agents.tools.sources.mcp.forms import in_words, read_answer
from pentabus.agents.tools.toolbox.calls import WaitingError
from pentabus.agents.tools.toolbox.context import Context
from pentabus.agents.tools.toolbox.results import encode
from pentabus.shared.errors import InputError, ToolError, UnknownOutcomeError
from pentabus.shared.messages import Wait
from pentabus.shared.redis import bus
from pentabus.shared.values import Json, load

_PAUSE_SECONDS = 0.1
_MOST_PASSES = 600
_WATCH_SECONDS = 1
_WIND_UP_SECONDS = 10

_Result = types.CallToolResult | types.InputRequiredResult


@dataclass(slots=True)
class _Bookmark:
    question: Json = None  # the one that the person is being asked
    holder: str | None = None  # the worker that holds the request open
    passes: int = 0
    questions: dict[str, Json] = field(default_factory=dict)  # those of the server's last reply
    state: str | None = None  # the server's own, to be sent back
    refused: bool = False  # they came in an older server's error, which takes no replies
    unsent: list[Json] = field(default_factory=list)  # pairs of a question and its reply
    sent: list[Json] = field(default_factory=list)


class _Request:
    """A request in flight. `asked` gets each question, with the future for its reply."""

    task: asyncio.Task[_Result]

    def __init__(self, job: str, user: str | None) -> None:
        self.job, self.user = job, user
        self.asked: asyncio.Queue[tuple[Json, asyncio.Future[Json]]] = asyncio.Queue()
        self.reply: asyncio.Future[Json] | None = None  # while a person is being asked
        self.waiting = 0  # its questions that have no reply yet

    def answer(self, reply: Json) -> None:
        if self.reply and not self.reply.done():  # the server may have stopped waiting
            self.reply.set_result(reply)


_sender: ContextVar[_Request | None] = ContextVar("sender", default=None)


class Calls:
    def __init__(self, server: str) -> None:
        self._server = server
        self._running: list[_Request] = []
        self._held: dict[str, _Request] = {}  # by node
        self._unplaced: list[object] = []  # questions whose request is not known yet
        self._tasks: set[asyncio.Task[Any]] = set()

    def close(self) -> None:
        for task in self._tasks:
            task.cancel()

    def users(self) -> set[str | None]:
        """Those who have a request in flight, or held open."""
        return {request.user for request in self._running}

    async def call(
        self, connect: Callable[[], Awaitable[Client]], name: str, arguments: Json, ctx: Context
    ) -> types.CallToolResult:
        mark = _Bookmark(**load(ctx.attempt.assignment.bookmark or "{}"))
        if mark.question:
            reply = self._reply(mark, ctx)
            if mark.holder:
                held = await self._take_held(mark, ctx)
                held.answer(reply)
                return types.CallToolResult.model_validate(await self._follow(held, ctx))
            mark.unsent.append([mark.question, reply])
        may_restart = mark.state is not None
        while True:
            replies = self._replies(mark, ctx)
            if mark.refused:
                if any(reply != types.ElicitResult(action="accept") for reply in replies.values()):
                    raise ToolError("the user declined to open the page that the call needs")
                replies = {}
            sending = (await connect()).session.call_tool(
                name,
                arguments,
                input_responses=replies or None,
                request_state=mark.state,
                allow_input_required=True,
            )
            try:
                result = await self._follow(self._send(sending, ctx), ctx)
            except MCPError as error:
                if error.code == types.URL_ELICITATION_REQUIRED:
                    pages = types.ElicitationRequiredErrorData.model_validate(error.data)
                    if questions := {page.url: _plain(page) for page in pages.elicitations}:
                        mark = _Bookmark(questions=questions, refused=True)
                        continue
                if not (may_restart and error.code == types.INVALID_PARAMS):
                    raise
                # Its state has expired, or belongs to another process. It will ask the same again.
                mark, may_restart = _Bookmark(unsent=mark.sent + mark.unsent), False
                continue
            if isinstance(result, types.CallToolResult):
                return result
            mark.state, mark.questions, may_restart = result.request_state, {}, False
            for key, request in (result.input_requests or {}).items():
                if not isinstance(request, types.ElicitRequest):
                    raise ToolError(f"{self._server} needs {request.method}, which is not offered")
                mark.questions[key] = _plain(request.params)
            if not mark.questions:
                await asyncio.sleep(_PAUSE_SECONDS)

    async def on_question(
        self, context: ClientRequestContext, params: types.ElicitRequestParams
    ) -> types.ElicitResult | types.ErrorData:
        request = _sender.get() or await self._asker()
        if request is None or request.task.done():
            text = "the client cannot tell which of its calls this question belongs to"
            return types.ErrorData(code=types.INVALID_REQUEST, message=text)
        reply: asyncio.Future[Json] = asyncio.Future()
        request.asked.put_nowait((_plain(params), reply))
        request.waiting += 1
        try:
            return types.ElicitResult(**await reply)
        finally:
            request.waiting -= 1

    async def _asker(self) -> _Request | None:
        """Over stdio a question does not name its request. It must not reach another job's user.

        So wait until the requests that ask nothing have ended. Pair the rest in their order.
        """
        suspects = [request for request in self._running if not request.waiting]
        self._unplaced.append(question := object())
        try:
            while len(suspects) > len(self._unplaced):
                await asyncio.sleep(_PAUSE_SECONDS)
                suspects = [r for r in suspects if not (r.task.done() or r.waiting)]
            if len({request.job for request in suspects}) != 1:
                return None
            return suspects[min(self._unplaced.index(question), len(suspects) - 1)]
        finally:
            self._unplaced.remove(question)

    def _reply(self, mark: _Bookmark, ctx: Context) -> Json:
        if (answer := ctx.attempt.assignment.answer) is None:
            raise self._asking(mark, ctx)
        try:
            return read_answer(mark.question, answer, ctx.settings.limits)
        except InputError as error:
            raise self._asking(mark, ctx, f"That answer was not sent: {error}.\n") from None

    def _replies(self, mark: _Bookmark, ctx: Context) -> types.InputResponses:
        """Return a reply to each of the server's questions, or ask the first that has none."""
        unsent, pairs = list(mark.unsent), {}
        for key, question in mark.questions.items():
            if not (pair := next((pair for pair in unsent if pair[0] == question), None)):
                mark.question = question
                raise self._asking(mark, ctx)
            unsent.remove(pair)
            pairs[key] = pair
        mark.unsent, mark.sent = unsent, [*mark.sent, *pairs.values()]
        return {key: types.ElicitResult(**reply) for key, (_, reply) in pairs.items()}

    def _asking(self, mark: _Bookmark, ctx: Context, before: str = "") -> WaitingError:
        text = f"{before}{self._server} asks: {in_words(mark.question)}"
        return WaitingError(Wait(message=text, bookmark=_stored(mark, ctx)))

    def _send(self, sending: Coroutine[Any, Any, _Result], ctx: Context) -> _Request:
        request, variables = _Request(ctx.attempt.assignment.job, ctx.user), copy_context()
        variables.run(_sender.set, request)  # over HTTP, the SDK carries it to `on_question`
        request.task = self._keep(asyncio.create_task(sending, context=variables))
        self._running.append(request)
        request.task.add_done_callback(lambda _: self._running.remove(request))
        return request

    def _keep(self, task: asyncio.Task[Any]) -> asyncio.Task[Any]:
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: task.cancelled() or task.exception())  # nobody may ask
        return task

    async def _follow(self, request: _Request, ctx: Context) -> _Result:
        """Return the request's result, or hold it open while its next question is asked."""
        asked = asyncio.create_task(request.asked.get())
        try:
            await asyncio.wait([request.task, asked], return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            request.task.cancel()
            raise
        finally:
            asked.cancel()
        if request.task.done():
            return request.task.result()
        question, request.reply = asked.result()
        mark = _Bookmark(question, ctx.attempt.link.info.name)
        self._held[ctx.idempotency_key] = request
        self._keep(asyncio.create_task(self._watch(request, ctx.attempt)))
        raise self._asking(mark, ctx)

    async def _take_held(self, mark: _Bookmark, ctx: Context) -> _Request:
        if request := self._held.pop(ctx.idempotency_key, None):
            return request
        link, redis = ctx.attempt.link, ctx.attempt.link.redis
        alive = await redis.retry(redis.call, "HEXISTS", redis.keys.workers, mark.holder)
        if alive and mark.holder != link.info.name and mark.passes < _MOST_PASSES:
            mark.passes += 1
            raise WaitingError(
                Wait(until=time.time() + _PAUSE_SECONDS, bookmark=_stored(mark, ctx))
            )
        raise UnknownOutcomeError(
            f"the answer was not delivered: the worker that {self._server} asked has stopped"
        )

    async def _watch(self, request: _Request, attempt: Attempt) -> None:
        """Tell the server if the question is rejected or its job ends, since no attempt will."""
        key, own, redis = attempt.idempotency_key, attempt.assignment, attempt.link.redis
        reply = request.reply
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            job = await redis.retry(bus.read_nodes, redis, own.job, [own.path])
            if self._held.get(key) is not request or request.reply is not reply:
                return
            if not (node := job and job.nodes.get(own.path)) or node.state.ended_at:
                break
        del self._held[key]
        rejected = node and node.state.verdict == "rejected"
        request.answer({"action": "decline" if rejected else "cancel"})
        with suppress(TimeoutError):
            await asyncio.wait_for(request.task, _WIND_UP_SECONDS)


def _plain(question: types.ElicitRequestParams) -> Json:
    return question.model_dump(by_alias=False, exclude={"meta", "task"}, exclude_none=True)


def _stored(mark: _Bookmark, ctx: Context) -> str:
    return encode(mark, ctx.settings.limits, "the server's question")
