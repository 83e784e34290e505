"""`pentabus mcp`: each agent is an MCP tool, and each call of one is a job."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import cast

import anyio
from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.stdio import stdio_server

from pentabus.client.async_job import AsyncJob
from pentabus.fleet import Fleet, open_fleet
from pentabus.servers import mcp_tools
from pentabus.shared.errors import InputError, PentabusError
from pentabus.shared.jobs import parse_job
from pentabus.shared.plumbing.validation import validate
from pentabus.shared.result import Waiting
from pentabus.shared.settings import Settings
from pentabus.terminal.io import (
    read_lines,
    reserve_stdin,
    reserve_stdout,
    until_interrupted,
    warn,
)
from pentabus.terminal.report import answering_command


@dataclass
class _ToolCall:
    job: AsyncJob
    after: str | None = None  # the last event that the client was told of
    notifications: int = 0
    asked: list[Waiting] = field(default_factory=list)


async def serve(settings: Settings, names: list[str], fields: dict[str, str]) -> None:
    agents = {name: settings.agent(name) for name in names or settings.agents or ["default"]}
    source, sink = reserve_stdin(), reserve_stdout()  # before any tool's module can print

    async def lines() -> AsyncIterator[str]:
        """The SDK's own reader has no limit, and a signal cannot stop it."""
        async for data in read_lines(source, settings.limits.job_bytes):
            yield data.decode(errors="replace")

    async with open_fleet(settings) as fleet:
        calls = _CallHandler(fleet, fields)
        server = mcp_tools.build_server(agents, mcp_tools.Task, calls.handle)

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
    def __init__(self, fleet: Fleet, fields: dict[str, str]) -> None:
        self._fleet = fleet
        self._fields = fields
        self.paused: dict[str, _ToolCall] = {}  # until the client returns with a person's answers

    async def handle(
        self, context: ServerRequestContext, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        call = None
        try:
            with anyio.CancelScope(shield=True):  # get the job's handle, to cancel it below
                call = await self._open(params)
            return await self._follow(context, cast(_ToolCall, call))
        except PentabusError as error:
            return mcp_tools.failure(error)
        except BaseException:  # the client has cancelled, or gone
            if call:
                with anyio.CancelScope(shield=True):
                    await self._fleet.abandon(call.job)
            raise

    async def _open(self, params: types.CallToolRequestParams) -> _ToolCall:
        if params.request_state is None:
            task = validate(mcp_tools.Task, params.arguments or {})
            document = (
                task.model_dump(exclude_defaults=True) | self._fields | {"agent": params.name}
            )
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
        can_ask = mcp_tools.can_ask(session)
        async for event in job.events(call.after):
            call.after = event.id
            if (note := mcp_tools.progress(event)) is None:
                continue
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
                    str(number): types.ElicitRequest(params=mcp_tools.form(waiting))
                    for number, waiting in enumerate(call.asked)
                }
                return types.InputRequiredResult(input_requests=requests, request_state=state)
            for waiting in call.asked:
                form = mcp_tools.form(waiting)
                reply = await session.elicit_form(
                    form.message, form.requested_schema, context.request_id
                )
                await _decide(job, waiting, reply)
        return mcp_tools.result(await self._fleet.finish(job))


async def _decide(job: AsyncJob, waiting: Waiting, reply: object) -> None:
    given = mcp_tools.consent(waiting, reply)
    with suppress(InputError):  # somebody has answered from elsewhere
        if isinstance(given, str):
            await job.answer(waiting.node, given, since=waiting.since)
        elif given:
            await job.approve(waiting.node, since=waiting.since)
        else:
            await job.reject(waiting.node, mcp_tools.DECLINED, since=waiting.since)
