"""AG-UI, for web front ends: a run is a job, and an approval or a question interrupts it."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from functools import partial

from ag_ui import core
from ag_ui.encoder import EventEncoder
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from pentabus.client.records import Records
from pentabus.serve.chat import Message, Part, job_fields, without_failed_tries
from pentabus.serve.errors import RefusedError
from pentabus.serve.gate import visitor_of
from pentabus.serve.jobs import Jobs
from pentabus.serve.questions import Decision, Question
from pentabus.serve.replies import Reply
from pentabus.serve.streams import EventStream, read_body
from pentabus.shared.errors import InputError, PentabusError
from pentabus.shared.events import Event
from pentabus.shared.messages import kind_at
from pentabus.shared.snapshot import StoredNode
from pentabus.shared.values import Json, dump, shorten

_LONGEST_RESULT = 20_000  # characters; the front end sends each result back with every later run


@asynccontextmanager
async def routes(jobs: Jobs) -> AsyncIterator[list[BaseRoute]]:
    async def run(request: Request) -> Response:
        asked = await read_body(request, core.RunAgentInput, jobs.settings.limits)
        visitor, agent = visitor_of(request), request.path_params["agent"]
        if asked.resume:
            if len(asked.resume) > 1:
                raise InputError("a run has one interrupt at a time, so resume takes one entry")
            (entry,) = asked.resume
            reply = await jobs.answer(visitor, agent, entry.interrupt_id, partial(_read, entry))
        else:
            fields = job_fields(without_failed_tries([*_messages(asked)]))
            reply = await jobs.start(visitor, agent, fields, dump([asked.thread_id, asked.run_id]))
        encoder, events = EventEncoder(), _run(jobs.client.records, reply, asked)
        return EventStream(encoder.encode(event) async for event in events)

    yield [Route("/ag-ui/{agent}", run, methods=["POST"])]


def _messages(asked: core.RunAgentInput) -> Iterator[Message]:
    for given in asked.context or ():
        yield Message(role="system", content=f"{given.description}: {given.value}")
    for message in asked.messages:
        if message.role not in ("activity", "reasoning"):
            fields = message.model_dump(by_alias=False)
            if isinstance(message.content, list):
                fields["content"] = [*map(_part, message.content)]
            yield Message(**fields)


def _part(part: core.ContentPart) -> Part:
    if isinstance(part, core.ImagePart):
        source = part.source
        return Part.image(f"data:;base64,{source.value}" if source.type == "data" else source.value)
    return Part(type=part.type, text=getattr(part, "text", ""))


def _read(entry: core.ResumeEntry, question: Question) -> Decision:
    if entry.status == "cancelled":
        return Decision("reject")
    name, kind = ("approved", bool) if question.is_approval else ("answer", str)
    value = entry.payload.get(name) if isinstance(entry.payload, dict) else None
    if not isinstance(value, kind):
        raise InputError(f"the payload must fit {dump(_schema(question))}")
    if isinstance(value, str):
        return Decision("answer", value)
    return Decision("approve" if value else "reject")


def _schema(question: Question) -> dict[str, Json]:
    name, kind = ("approved", "boolean") if question.is_approval else ("answer", "string")
    return {"type": "object", "properties": {name: {"type": kind}}, "required": [name]}


async def _run(
    records: Records, reply: Reply, asked: core.RunAgentInput
) -> AsyncIterator[core.BaseEvent]:
    yield core.RunStartedEvent(thread_id=asked.thread_id, run_id=asked.run_id)
    try:
        async for event in _content(records, reply):
            yield event
    except PentabusError as error:
        refused = RefusedError.of(error)
        yield core.RunErrorEvent(message=str(refused), code=refused.code)
        return
    used = reply.usage
    usage = core.TokenUsage(
        input_tokens=used.prompt_tokens,
        output_tokens=used.completion_tokens,
        total_tokens=used.tokens,
    )
    end = core.RunFinishedEvent(thread_id=asked.thread_id, run_id=asked.run_id, usage=[usage])
    if question := reply.question:
        end.outcome = core.RunFinishedInterruptOutcome(interrupts=[_interrupt(question)])
    elif reply.result and reply.error:
        yield core.RunErrorEvent(
            message=reply.error, code=f"job_{reply.result.status}", usage=[usage]
        )
        return
    elif reply.result:
        end.outcome, end.result = core.RunFinishedSuccessOutcome(), reply.result.output
    yield end


async def _content(records: Records, reply: Reply) -> AsyncIterator[core.BaseEvent]:
    """Ids come from the job's events, so a run that is sent again has the same ones."""
    nodes: dict[str, StoredNode] = {}
    place, message = reply.after or "0", None
    async for piece in reply.follow():
        if isinstance(piece, str):
            if message is None:
                message, piece = f"{reply.job.id}/{place}/text", piece.lstrip("\n") or piece
                yield core.TextMessageStartEvent(message_id=message, role="assistant")
            yield core.TextMessageContentEvent(message_id=message, delta=piece)
        elif piece.type in ("node.done", "node.failed") and _is_call(piece):
            if message:
                yield core.TextMessageEndEvent(message_id=message)
            path, place, message = piece.node or "", piece.id or "", None
            if path not in nodes or nodes[path].state.ended_at is None:
                held = await records.with_node(reply.job.id, path)
                nodes = (held or await reply.job.snapshot()).nodes
            if node := nodes.get(path):
                for event in _call(f"{reply.job.id}-{place}", node):
                    yield event
    if message:
        yield core.TextMessageEndEvent(message_id=message)


def _is_call(event: Event) -> bool:
    """A call of the agent itself, and not of one that works for it."""
    path = event.node or "."
    return bool(event.action) and "." not in path and kind_at(path) == "work"


def _call(id: str, node: StoredNode) -> Iterator[core.BaseEvent]:
    """A call is told once it has ended, so a history never holds one without its result."""
    yield core.ToolCallStartEvent(tool_call_id=id, tool_call_name=node.action)
    yield core.ToolCallArgsEvent(tool_call_id=id, delta=dump(node.arguments))
    yield core.ToolCallEndEvent(tool_call_id=id)
    content = shorten(node.output or dump({"error": node.state.error}), _LONGEST_RESULT)
    yield core.ToolCallResultEvent(message_id=f"{id}/result", tool_call_id=id, content=content)


def _interrupt(question: Question) -> core.Interrupt:
    return core.Interrupt(
        id=question.reference,
        reason="confirmation" if question.is_approval else "input_required",
        message=question.subject,
        response_schema=_schema(question),
        metadata={"action": question.action, "input": question.input},
    )
