"""A2A, for other agents: a task is a job, and its context is a conversation."""

import secrets
from base64 import b64encode
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from importlib.metadata import version
from typing import NoReturn

from a2a import types
from a2a.server.context import ServerCallContext
from a2a.server.events import Event
from a2a.server.request_handlers.request_handler import RequestHandler, validate_request_params
from a2a.server.request_handlers.response_helpers import agent_card_to_dict
from a2a.server.routes import DefaultServerCallContextBuilder, create_jsonrpc_routes
from a2a.utils import errors
from google.protobuf.json_format import MessageToDict, ParseDict
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Route

from pentabus.serve import chat
from pentabus.serve.errors import RefusedError
from pentabus.serve.gate import visitor_of
from pentabus.serve.jobs import Jobs, digest
from pentabus.serve.keys import Visitor
from pentabus.serve.replies import Reply
from pentabus.shared.errors import InputError, PentabusError
from pentabus.shared.values import Json, dump

CARD = "/.well-known/agent-card.json"
_State = types.TaskState
_ENDED = {"done": _State.TASK_STATE_COMPLETED, "cancelled": _State.TASK_STATE_CANCELED}
_MEDIA = ["text/plain", "application/json", "image/png", "image/jpeg", "image/gif", "image/webp"]


@asynccontextmanager
async def routes(jobs: Jobs) -> AsyncIterator[list[BaseRoute]]:
    async def card(request: Request) -> Response:
        first = "default" if "default" in jobs.agents else next(iter(jobs.agents))
        name = request.path_params.get("agent", first)
        jobs.agent(name)
        url = request.url.replace(path=f"{request.scope.get('root_path', '')}/a2a/{name}", query="")
        return JSONResponse(agent_card_to_dict(_card(jobs, name, str(url))))

    calls = create_jsonrpc_routes(_Handler(jobs), "/a2a/{agent}", _Contexts(), True)
    yield [Route(CARD, card), Route(f"/a2a/{{agent}}{CARD}", card), *calls]


def _card(jobs: Jobs, name: str, url: str) -> types.AgentCard:
    about = jobs.agents[name].description or f'Give a goal to the agent "{name}".'
    card = {
        "name": name,
        "description": about,
        "version": version("pentabus"),
        "supportedInterfaces": [
            {"url": url, "protocolBinding": "JSONRPC", "protocolVersion": number}
            for number in ("1.0", "0.3")
        ],
        "capabilities": {"streaming": True},
        "securitySchemes": {"key": {"httpAuthSecurityScheme": {"scheme": "bearer"}}},
        "securityRequirements": [{"schemes": {"key": {}}}],
        "defaultInputModes": _MEDIA,
        "defaultOutputModes": _MEDIA[:2],
        "skills": [{"id": name, "name": name, "description": about, "tags": ["agent"]}],
    }
    return ParseDict(card, types.AgentCard())


class _Contexts(DefaultServerCallContextBuilder):
    def build(self, request: Request) -> ServerCallContext:
        context = super().build(request)
        context.state["sender"] = visitor_of(request), request.path_params["agent"]
        return context


@contextmanager
def _sender(context: ServerCallContext) -> Iterator[tuple[Visitor, str]]:
    """Yield the visitor and the agent that it calls, and raise our errors as the protocol's."""
    try:
        yield context.state["sender"]
    except PentabusError as error:
        refused = RefusedError.of(error)
        if refused.code == "not_found":
            raise errors.TaskNotFoundError(str(refused)) from None
        kind = errors.InvalidParamsError if refused.status < 500 else errors.InternalError
        raise kind(str(refused)) from None


class _Handler(RequestHandler):
    """The SDK's own handler keeps tasks in a store. Ours are read from their jobs."""

    def __init__(self, jobs: Jobs) -> None:
        self._jobs = jobs

    @validate_request_params
    async def on_message_send(
        self, params: types.SendMessageRequest, context: ServerCallContext
    ) -> types.Task:
        with _sender(context) as sender:
            reply = await self._send(*sender, params.message)
            wait = not params.configuration.return_immediately
            return _task(await reply.complete(wait=wait) if wait or reply.is_repeat else reply)

    @validate_request_params
    async def on_message_send_stream(
        self, params: types.SendMessageRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event]:
        with _sender(context) as sender:
            reply = await self._send(*sender, params.message)
            yield _task(reply)
            async for update in _updates(reply):
                yield update

    async def on_subscribe_to_task(
        self, params: types.SubscribeToTaskRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event]:
        with _sender(context) as sender:
            reply = await self._look(*sender, params.id)
            if reply.result:
                raise errors.UnsupportedOperationError("the task has ended; read it with GetTask")
            yield _task(reply)
            async for update in _updates(reply):
                yield update

    async def on_get_task(
        self, params: types.GetTaskRequest, context: ServerCallContext
    ) -> types.Task:
        with _sender(context) as sender:
            return _task(await self._look(*sender, params.id))

    async def on_cancel_task(
        self, params: types.CancelTaskRequest, context: ServerCallContext
    ) -> types.Task:
        with _sender(context) as (visitor, agent):
            reply = await self._jobs.find(visitor, agent, params.id)
            await reply.job.cancel(by=visitor.user)
            reply.result = await reply.job.wait()
            if reply.result.status != "cancelled":
                raise errors.TaskNotCancelableError("the task has ended")
            return _task(reply)

    async def on_list_tasks(self, *_: object) -> NoReturn:
        raise errors.UnsupportedOperationError("tasks are not listed; keep the ids that you get")

    async def on_get_extended_agent_card(self, *_: object) -> NoReturn:
        raise errors.UnsupportedOperationError("there is no extended card")

    async def _no_pushes(self, params: object, context: ServerCallContext) -> NoReturn:
        raise errors.PushNotificationNotSupportedError

    on_create_task_push_notification_config = on_get_task_push_notification_config = _no_pushes
    on_list_task_push_notification_configs = on_delete_task_push_notification_config = _no_pushes

    async def _look(self, visitor: Visitor, agent: str, id: str) -> Reply:
        return await (await self._jobs.find(visitor, agent, id)).complete(wait=False)

    async def _send(self, visitor: Visitor, agent: str, message: types.Message) -> Reply:
        said = chat.Message(role="user", content=[*map(_part, message.parts)])
        if message.task_id:
            return await self._go_on(visitor, agent, message, said.text)
        context = message.context_id or digest([visitor.user, message.message_id])
        fields = chat.job_fields([said]) | {"conversation": context}
        return await self._jobs.start(visitor, agent, fields, message.message_id)

    async def _go_on(
        self, visitor: Visitor, agent: str, message: types.Message, text: str
    ) -> Reply:
        """A message answers the task's question, or else steers it. A copy does neither again."""
        reply = await self._look(visitor, agent, message.task_id)
        if message.context_id not in ("", _context(reply)):
            raise InputError("the task belongs to another context")
        own = f"{'ended' if reply.result else 'steer'} {secrets.token_hex(8)}"
        own = reply.question.reference if reply.question else own
        request = digest(["task", message.task_id, message.message_id])
        held = await self._jobs.requests.claim(visitor.user, request, own, even_replied=True)
        if held.startswith("ended "):
            raise errors.UnsupportedOperationError("the task has ended; start one in its context")
        if not held.startswith("steer "):
            return await self._jobs.answer(visitor, agent, held, lambda asked: asked.read(text))
        if held == own:
            await reply.job.steer(text)
        return await self._jobs.find(visitor, agent, message.task_id)


def _part(part: types.Part) -> chat.Part:
    kind = part.WhichOneof("content")
    if kind == "raw":
        return chat.Part.image(f"data:;base64,{b64encode(part.raw).decode()}")
    if kind == "url":
        return chat.Part.image(part.url)
    text = dump(MessageToDict(part.data)) if kind == "data" else part.text
    return chat.Part(type="text", text=text)


def _context(reply: Reply) -> str:
    return reply.spec.conversation or reply.job.id


def _task(reply: Reply) -> types.Task:
    task = types.Task(id=reply.job.id, context_id=_context(reply), status=_status(reply))
    if reply.result and not reply.error:
        task.artifacts.append(_artifact(reply.result.output))
    return task


def _status(reply: Reply, note: str | None = None) -> types.TaskStatus:
    state, id = _State.TASK_STATE_WORKING, secrets.token_hex(8)
    if question := reply.question:
        state, id, note = _State.TASK_STATE_INPUT_REQUIRED, question.reference, question.text
    elif result := reply.result:
        failed = _State.TASK_STATE_REJECTED if result.refused else _State.TASK_STATE_FAILED
        state, note = _ENDED.get(result.status, failed), reply.error
    status = types.TaskStatus(state=state)
    if text := (reply.notice + (note or "")).strip():
        place: Json = {"task_id": reply.job.id, "context_id": _context(reply), "message_id": id}
        status.message.CopyFrom(types.Message(role="ROLE_AGENT", parts=[{"text": text}], **place))
    return status


def _artifact(output: Json) -> types.Artifact:
    """An object is given as text too, since a data part holds every number as a float."""
    parts: list[Json] = [{"text": output if isinstance(output, str) else dump(output)}]
    parts += [{"data": output}] if isinstance(output, dict) else []
    return ParseDict({"artifactId": "reply", "parts": parts}, types.Artifact())


async def _updates(reply: Reply) -> AsyncIterator[Event]:
    """The model's words are added to the artifact as they come. Last, the output replaces them."""
    task: Json = {"task_id": reply.job.id, "context_id": _context(reply)}
    started = False
    async for piece in reply.follow():
        if isinstance(piece, str):
            yield types.TaskArtifactUpdateEvent(**task, artifact=_artifact(piece), append=started)
            started = True
        elif piece.type in ("job.stalled", "node.progress"):
            yield types.TaskStatusUpdateEvent(**task, status=_status(reply, piece.text))
    for artifact in _task(reply).artifacts:
        yield types.TaskArtifactUpdateEvent(**task, artifact=artifact, last_chunk=True)
    yield types.TaskStatusUpdateEvent(**task, status=_status(reply))
