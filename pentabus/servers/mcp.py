"""`pentabus mcp`: each agent is an MCP tool, and each call of one is a job."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import cast

import anyio
from mcp import MCPError, types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from pydantic import Field

from pentabus.client.async_job import AsyncJob
from pentabus.fleet import Fleet, open_fleet
from pentabus.shared.errors import InputError, PentabusError, suggest
from pentabus.shared.jobs import parse_job
from pentabus.shared.plumbing.validation import Strict, validate
from pentabus.shared.result import Result, Waiting
from pentabus.shared.settings import Settings
from pentabus.shared.values import Json, dump
from pentabus.terminal.io import (
    one_line,
    paragraphs,
    read_lines,
    reserve_stdin,
    reserve_stdout,
    until_interrupted,
    warn,
)
from pentabus.terminal.log import line
from pentabus.terminal.report import answering_command, pretty


class Task(Strict):
    goal: str = Field(description="What to do or find out, with all that the agent needs to know")
    inputs: dict[str, Json] = Field({}, description="Named values that the goal refers to")
    conversation: str = Field("", description="Calls that give the same word here share a history")


@dataclass
class _ToolCall:
    job: AsyncJob
    after: str | None = None  # the last event that the client was told of
    notifications: int = 0
    asked: list[Waiting] = field(default_factory=list)


async def serve(settings: Settings, names: list[str], fields: dict[str, str]) -> None:
    agents = {name: settings.agent(name) for name in names or settings.agents or ["default"]}
    tools = [
        types.Tool(
            name=name,
            description=agent.description or f'Give a goal to the agent "{name}".',
            input_schema=Task.model_json_schema(),
        )
        for name, agent in agents.items()
    ]

    async def list_tools(*_: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=tools)

    source, sink = reserve_stdin(), reserve_stdout()  # before any tool's module can print

    async def lines() -> AsyncIterator[str]:
        """The SDK's own reader has no limit, and a signal cannot stop it."""
        async for data in read_lines(source, settings.limits.job_bytes):
            yield data.decode(errors="replace")

    async with open_fleet(settings) as fleet:
        calls = _CallHandler(fleet, list(agents), fields)
        server = Server(
            "pentabus",
            version=version("pentabus"),
            on_list_tools=list_tools,
            on_call_tool=calls.handle,
        )

        async def speak() -> None:
            reader = cast("anyio.AsyncFile[str]", lines())  # it is only iterated
            async with stdio_server(reader, anyio.wrap_file(sink)) as (incoming, outgoing):
                await server.run(incoming, outgoing, server.create_initialization_options())

        try:
            await until_interrupted(speak())
        except* BrokenPipeError:
            pass
        finally:
            await asyncio.gather(*(fleet.abandon(call.job) for call in calls.paused.values()))


class _CallHandler:
    def __init__(self, fleet: Fleet, agents: list[str], fields: dict[str, str]) -> None:
        self._fleet = fleet
        self._agents = agents
        self._fields = fields
        self.paused: dict[str, _ToolCall] = {}  # until the client returns with a person's answers

    async def handle(
        self, context: ServerRequestContext, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        if params.name not in self._agents:
            unknown = f'there is no tool "{params.name}"{suggest(params.name, self._agents)}'
            raise MCPError(types.INVALID_PARAMS, unknown)
        call = None
        try:
            with anyio.CancelScope(shield=True):  # get the job's handle, to cancel it below
                call = await self._open(params)
            return await self._follow(context, cast(_ToolCall, call))
        except PentabusError as error:
            return types.CallToolResult(content=[types.TextContent(text=str(error))], is_error=True)
        except BaseException:  # the client has cancelled, or gone
            if call:
                with anyio.CancelScope(shield=True):
                    await self._fleet.abandon(call.job)
            raise

    async def _open(self, params: types.CallToolRequestParams) -> _ToolCall:
        if params.request_state is None:
            task = validate(Task, params.arguments or {}).model_dump(exclude_defaults=True)
            document = task | self._fields | {"agent": params.name}
            job = parse_job(document, self._fleet.settings.limits)
            return _ToolCall(await self._fleet.submit(job))
        if (call := self.paused.pop(params.request_state, None)) is None:
            raise InputError("this server is not waiting for those answers; call the tool afresh")
        for number, waiting in enumerate(call.asked):
            await _decide(call.job, waiting, (params.input_responses or {}).get(str(number)))
        return call

    async def _follow(
        self, context: ServerRequestContext, call: _ToolCall
    ) -> types.CallToolResult | types.InputRequiredResult:
        session, job = context.session, call.job
        forms = session.client_capabilities.elicitation if session.client_capabilities else None
        can_ask = forms is not None and (forms.form is not None or forms.url is None)
        async for event in job.events(call.after):
            call.after = event.id
            if event.type in ("text.delta", "filter.applied"):
                continue
            note = line(event).partition(" ")[2]
            asks = event.type == "node.waiting" and event.data and "needs" in event.data
            if asks and not can_ask:
                command = answering_command(job.id, event.node or "", event.data["needs"])
                warn(note := f"{note}; to go on, type in {self._fleet.settings.folder}: {command}")
            call.notifications += 1
            await session.report_progress(call.notifications, message=note)
            if not (asks and can_ask):
                continue
            call.asked = (await job.status()).waiting
            if call.asked and not session.can_send_request:  # MCP from 2026-07-28 on
                self.paused[state := secrets.token_hex(16)] = call
                requests: types.InputRequests = {
                    str(number): types.ElicitRequest(params=_form(waiting))
                    for number, waiting in enumerate(call.asked)
                }
                return types.InputRequiredResult(input_requests=requests, request_state=state)
            for waiting in call.asked:
                form = _form(waiting)
                reply = await session.elicit_form(
                    form.message, form.requested_schema, context.request_id
                )
                await _decide(job, waiting, reply)
        return _result(await self._fleet.finish(job))


def _form(waiting: Waiting) -> types.ElicitRequestFormParams:
    if waiting.needs == "approval":
        heading = one_line(f"{waiting.action} needs approval: {waiting.reason}")
        message, name, kind = f"{heading}\n{pretty(waiting.input)}", "approve", "boolean"
    else:
        message, name, kind = paragraphs(waiting.reason), "answer", "string"
    schema = {"type": "object", "properties": {name: {"type": kind}}, "required": [name]}
    return types.ElicitRequestFormParams(message=message, requested_schema=schema)


async def _decide(job: AsyncJob, waiting: Waiting, reply: object) -> None:
    """Pass on the user's reply. Anything but an explicit approval or answer rejects the call."""
    accepted = isinstance(reply, types.ElicitResult) and reply.action == "accept"
    content = (accepted and cast(types.ElicitResult, reply).content) or {}
    with suppress(InputError):  # somebody has answered from elsewhere
        if waiting.needs == "approval" and content.get("approve") is True:
            await job.approve(waiting.node)
        elif waiting.needs == "answer" and isinstance(text := content.get("answer"), str):
            await job.answer(waiting.node, text)
        else:
            await job.reject(waiting.node, "the user declined")


def _result(result: Result) -> types.CallToolResult:
    text = result.output if isinstance(result.output, str) else dump(result.output)
    if result.status != "done":
        text = f"job {result.id} {result.status}: {result.error or 'no reason was given'}"
    return types.CallToolResult(
        content=[types.TextContent(text=text)],
        structured_content=result.model_dump(
            mode="json", include={"id", "status", "output", "error", "usage"}
        ),
        is_error=result.status != "done",
    )
