"""Show a job while it runs: choose a view, ask the person its questions, and print its result."""

import asyncio
import os
import sys
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass
from typing import TextIO

from pentabus.client.async_job import AsyncJob
from pentabus.fleet import Fleet
from pentabus.shared.result import Result
from pentabus.terminal import report
from pentabus.terminal.io import on_interrupt, reserve_stdout
from pentabus.terminal.log import Log, Troubles
from pentabus.terminal.prompts import Prompts
from pentabus.terminal.view import View


@dataclass
class Display:
    """How a job is shown. With `json` or `events`, standard output is for those alone."""

    json: bool = False
    events: bool = False
    verbose: bool = False

    def __post_init__(self) -> None:
        self.data: TextIO | None = reserve_stdout() if self.json or self.events else None

    def view(self) -> AbstractAsyncContextManager[View]:
        """In a pipe, standard output gets the answer alone, unless the whole log is asked for."""
        stream = sys.stdout if not self.data and (self.verbose or os.isatty(1)) else sys.stderr
        return open_view(None if self.events else stream, self.verbose, quiet=not self.verbose)

    def conclude(self, result: Result) -> int:
        if self.json:
            report.write_json(result, self.data)
        report.show_ending(result.model_copy(update={"output": None}) if self.data else result)
        return result.exit_code


def open_view(
    stream: TextIO | None, verbose: bool, quiet: bool = False
) -> AbstractAsyncContextManager[View]:
    if stream and stream.isatty() and os.environ.get("TERM") != "dumb":
        from pentabus.terminal.live import LiveView

        return LiveView(stream, verbose)
    if stream is None:
        return nullcontext(View())
    return nullcontext(Troubles(stream) if quiet else Log(stream, verbose))


async def follow(fleet: Fleet, job: AsyncJob, display: Display) -> Result:
    """Show the job until it ends, ask what it needs from a person, and cancel it at Ctrl-C."""
    cancelling: list[asyncio.Task[None]] = []
    on_interrupt(lambda: cancelling.append(asyncio.create_task(fleet.abandon(job))))
    async with display.view() as view, Prompts(job, view) as prompts:
        view.since = ((record := await job.record()) and record.resumed_at) or 0
        async for event in job.events():
            if display.events:
                report.write_json(event, display.data)
            view.show([event])
            prompts.notice(event)
    await asyncio.gather(*cancelling)
    return await fleet.finish(job)
