"""`pentabus rpc`: JSON-RPC 2.0 on standard input and output, one message a line."""

import asyncio
import logging
import select
from collections.abc import Coroutine
from typing import Any, BinaryIO, TextIO

from pydantic import NonNegativeFloat

from pentabus.client.async_job import AsyncJob
from pentabus.client.job_commands import command_models
from pentabus.fleet import Fleet, open_fleet
from pentabus.shared.errors import InputError, PentabusError, UnknownJobError, describe, suggest
from pentabus.shared.jobs import parse_job
from pentabus.shared.plumbing.validation import Strict, validate
from pentabus.shared.settings import Settings
from pentabus.shared.values import Json, load, nests_deeper, shorten
from pentabus.terminal.io import read_lines, reserve_stdin, reserve_stdout, until_interrupted
from pentabus.terminal.report import write_json

_MOST_REQUESTS = 1000  # unanswered at once
_PARSE, _REQUEST, _METHOD, _INTERNAL = -32700, -32600, -32601, -32603
_BUSY = -32003
_CODES = {UnknownJobError: -32001, TimeoutError: -32002, InputError: -32602, PentabusError: -32000}


class _Submit(Strict):
    job: Json


class _JobId(Strict):
    id: str


class _Follow(_JobId):
    after: str | None = None


class _Wait(_JobId):
    timeout: NonNegativeFloat | None = None


_COMMANDS = command_models(_JobId, by=(str | None, None))
_METHODS: dict[str, type[Strict]] = {
    "submit": _Submit,
    "run": _Submit,
    "follow": _Follow,
    "wait": _Wait,
    "status": _JobId,
    **_COMMANDS,
    "jobs": Strict,
    "tools": Strict,
}


async def serve(settings: Settings) -> None:
    source, sink = reserve_stdin(), reserve_stdout()
    async with open_fleet(settings) as fleet:
        await until_interrupted(_Session(fleet, sink).serve(source))


class _Session:
    def __init__(self, fleet: Fleet, sink: TextIO) -> None:
        self._fleet = fleet
        self._sink = sink
        self._tasks: set[asyncio.Task[object]] = set()
        self._unanswered = 0
        self._in_order = asyncio.Lock()  # requests take effect in the order that they came

    async def serve(self, source: BinaryIO) -> None:
        """Take requests until the input ends, and answer them for as long as anybody reads."""
        reader = select.poll()
        reader.register(self._sink, select.POLLHUP)
        try:
            async for line in read_lines(source, self._fleet.settings.limits.job_bytes):
                if line.strip():
                    self._spawn(self._handle_line(line))
                    async with self._in_order:  # backpressure: wait for earlier requests
                        pass
            while self._tasks and not reader.poll(0):
                await asyncio.wait(self._tasks, timeout=0.2)
        finally:
            for task in self._tasks:
                task.cancel()

    def _spawn(self, work: Coroutine[Any, Any, object]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)

    async def _handle_line(self, line: bytes) -> None:
        limits = self._fleet.settings.limits
        try:
            if len(line) > limits.job_bytes:
                raise ValueError(limits.exceeded("it has too many bytes", "job_bytes"))
            message = load(line.decode("utf-8-sig"))
            if nests_deeper(message, limits.nesting):
                raise ValueError(limits.exceeded("it nests too deeply", "nesting"))
        except ValueError as error:
            reply = _error(None, _PARSE, f"the line cannot be read as JSON: {error}")
        else:
            if not isinstance(message, list) or not message:
                reply = await self._reply(message)
            elif len(message) > _MOST_REQUESTS:
                reply = _error(None, _BUSY, f"a batch holds {_MOST_REQUESTS:,} requests at most")
            else:
                reply = list(filter(None, await asyncio.gather(*map(self._reply, message))))
        if reply:
            write_json(reply, self._sink)

    async def _reply(self, request: Json) -> Json:
        match request:
            case {"jsonrpc": "2.0", "method": str(method)} if _is_id(id := request.get("id")):
                reply = await self._call_method(id, method, request.get("params"))
                return reply if "id" in request else None
            case {"id": id} if _is_id(id):
                pass
            case _:
                id = None
        form = '{"jsonrpc": "2.0", "id": 1, "method": "...", "params": {...}}'
        return _error(id, _REQUEST, f"a request is {form}")

    async def _call_method(self, id: Json, method: str, params: Json) -> Json:
        if method not in _METHODS:
            unknown = f'there is no method "{shorten(method, 80)}"{suggest(method, _METHODS)}'
            return _error(id, _METHOD, unknown)
        waits_for_job = method in ("run", "follow", "wait")
        if waits_for_job and self._unanswered >= _MOST_REQUESTS:
            return _error(id, _BUSY, f"{_MOST_REQUESTS:,} requests are waiting for jobs already")
        self._unanswered += waits_for_job
        try:
            given = validate(_METHODS[method], params or {}, "params")
            async with self._in_order:
                result = await self._act(method, given)
            if waits_for_job:
                result = await self._await_end(result, given)
            return {"jsonrpc": "2.0", "id": id, "result": result}
        except Exception as error:
            code = next((c for kind, c in _CODES.items() if isinstance(error, kind)), _INTERNAL)
            if code == _INTERNAL:
                logging.getLogger("pentabus").exception("%s failed", method)
            late = isinstance(error, TimeoutError)
            return _error(id, code, "the job has not ended yet" if late else describe(error))
        finally:
            self._unanswered -= waits_for_job

    async def _act(self, method: str, given: Strict) -> Json:
        """Return a method's result or, for a method that waits for a job's end, that job."""
        fleet = self._fleet
        if isinstance(given, _Submit):
            document = {"goal": given.job} if isinstance(given.job, str) else given.job
            job = await fleet.submit(parse_job(document, fleet.settings.limits))
        elif isinstance(given, _JobId):
            job = fleet.client.job(given.id)
        elif method == "jobs":
            return await fleet.client.jobs()
        else:
            return list((await fleet.catalog() or {}).values())
        if method == "resume":
            await job.resume(
                **given.model_dump(exclude={"id"}, exclude_none=True), private=fleet.private
            )
        elif method == "signal":
            fields = given.model_dump()
            await job.signal(fields["name"], fields["value"], id=fields["key"])
        elif method in _COMMANDS:
            await getattr(job, method)(**given.model_dump(exclude={"id"}))
        elif method == "status":
            return await job.status()
        if fleet.private and method in ("submit", "run", "resume"):  # it needs this process
            fleet.unfinished.add(job.id)
            self._spawn(fleet.finish(job))
        return job if method in ("run", "follow", "wait") else {"id": job.id}

    async def _await_end(self, job: AsyncJob, given: Strict) -> Json:
        if isinstance(given, _Wait):
            result = await job.status()
            return result if result.ended else await job.wait(given.timeout)
        async for event in job.events(given.after if isinstance(given, _Follow) else None):
            write_json({"jsonrpc": "2.0", "method": "event", "params": event}, self._sink)
        return await job.wait()


def _is_id(value: Json) -> bool:
    return value is None or type(value) in (str, int, float)


def _error(id: Json, code: int, message: str) -> Json:
    return {"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}}
