"""The reference: a `flow` made of plain asyncio, on the usual loop with a clock that jumps."""

import asyncio
import selectors
from collections import defaultdict
from contextvars import ContextVar, copy_context

from pentabus import CallFailed, ToolError
from tests.agents.workflows.generated.programs import interpret

_tasks = ContextVar("tasks")  # those of the workflow in hand


class _Continued(BaseException):
    pass


class _Selector(selectors.SelectSelector):
    now = 0

    def select(self, timeout=None):
        assert timeout is not None, "the program waits for nothing"
        self.now += timeout
        return []


class PlainFlow:
    def __init__(self):
        self.ledger = []
        self._events = defaultdict(list)
        self._sent = defaultdict(asyncio.Event)
        self._left = set()

    def send(self, name, value):
        self._events[name].append(value)
        self._sent[name].set()

    async def event(self, name, timeout=None):
        async with asyncio.timeout(timeout):
            while not self._events[name]:
                self._sent[name].clear()
                await self._sent[name].wait()
        return self._events[name].pop(0)

    sleep = staticmethod(asyncio.sleep)

    async def once(self, function, *listed):
        return function(*listed)

    async def continue_as_new(self, **arguments):
        raise _Continued(arguments)

    async def call(self, action, **given):
        """A cancel is raised once the call has ended."""
        work = self.workflow(given) if action is interpret else self._tool(action, given)
        task, cancel = asyncio.Task(work, context=copy_context()), None
        while not task.done():
            try:
                await asyncio.wait([task])
            except asyncio.CancelledError as error:
                stops = given.get("stops") and asyncio.current_task() not in self._left
                if cancel is None and (stops or action is interpret):
                    task.cancel()
                cancel = error
        if cancel:
            raise cancel
        if error := task.exception():
            raise CallFailed(action.name, str(error))
        return task.result()

    async def _tool(self, action, given):
        clock = asyncio.get_running_loop().time
        start = clock()
        try:
            await asyncio.sleep(given["seconds"])
        finally:
            self.ledger.append((round(start), round(clock()), given["label"]))
        return action(**given)

    async def workflow(self, given):
        """As `asyncio.run` does, cancel the tasks that the code leaves, and wait for them."""
        _tasks.set(tasks := [])
        main, cancelled = asyncio.create_task(interpret(self, **given)), False
        while running := [task for task in tasks if not task.done()]:
            for task in [task for task in running if main.done() and not task.cancelling()]:
                self._left.add(task)
                task.cancel()
            try:
                await asyncio.wait(running, return_when="FIRST_COMPLETED")
            except asyncio.CancelledError:
                cancelled = True
                main.cancel()
        try:
            return main.result()
        except _Continued as continued:
            if cancelled:
                raise asyncio.CancelledError from None
            return await self.workflow(continued.args[0])


def run(given, events, cancel_at):
    """Return the job's status, its output, and each call's start, end and label."""
    loop, flow = asyncio.SelectorEventLoop(selector := _Selector()), PlainFlow()
    loop.time, loop._clock_resolution = lambda: selector.now, 1e-3
    loop.set_exception_handler(lambda *_: None)

    def make_task(loop, coroutine, **options):
        _tasks.get().append(task := asyncio.Task(coroutine, loop=loop, **options))
        return task

    job = loop.create_task(flow.workflow(given))
    loop.set_task_factory(make_task)
    for at, name, value in events:
        loop.call_at(at, flow.send, name, value)
    if cancel_at:
        loop.call_at(cancel_at, job.cancel)
    try:
        status, output = "done", loop.run_until_complete(job)
    except (CallFailed, ExceptionGroup, ToolError, asyncio.CancelledError):
        status, output = "failed", None
    finally:
        loop.close()
    if cancel_at and cancel_at <= selector.now:
        status, output = "cancelled", None
    return status, output, sorted(flow.ledger)
