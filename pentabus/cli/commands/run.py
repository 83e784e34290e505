"""The commands that see a job through: `run` and `resume`."""

import asyncio
import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from pentabus.cli.arguments import value_of
from pentabus.client.async_job import AsyncJob
from pentabus.fleet import Fleet, open_fleet
from pentabus.shared.catalog import narrow, unknown_tool
from pentabus.shared.errors import InputError
from pentabus.shared.plan import Budget, Job, Node
from pentabus.shared.plans.graph import check_plan
from pentabus.shared.plumbing.validation import validate
from pentabus.shared.result import Result
from pentabus.shared.settings import Settings
from pentabus.terminal import report
from pentabus.terminal.io import on_interrupt, reserve_stdout, say, warn
from pentabus.terminal.prompts import Prompts
from pentabus.terminal.views import open_view


@dataclass
class Display:
    """How a job is shown. With `json` or `events`, standard output is for those alone."""

    json: bool = False
    events: bool = False
    verbose: bool = False

    def __post_init__(self) -> None:
        self.data: TextIO | None = reserve_stdout() if self.json or self.events else None

    def conclude(self, result: Result) -> int:
        if self.json:
            report.write_json(result, self.data)
        report.show_ending(result.model_copy(update={"output": None}) if self.data else result)
        return result.exit_code


async def run(
    settings: Settings,
    job: Job,
    display: Display,
    dry_run: bool,
    save_plan: Path | None,
    extensions: list[Path],
) -> int:
    if save_plan and (save_plan.is_dir() or not save_plan.parent.is_dir()):
        raise InputError(f"--save-plan: {save_plan} is not a file in a folder that exists")
    tools = []
    if extensions:
        from pentabus.agents.sources.registry import extension_tools

        tools = extension_tools(extensions)
    async with open_fleet(settings, tools) as fleet:
        await _check_tools(fleet, job)
        result, plan = None, job.plan
        if dry_run and plan:
            await fleet.check(job.model_copy(update={"judge": False}))
        else:
            earlier = await fleet.client.job(job.id).record() if job.id and not dry_run else None
            if earlier and earlier.ended_at and not earlier.refused:
                warn(
                    f"job {job.id} has run already, and what follows is its record; "
                    "give it a new id, or use `pentabus resume`"
                )
            handle = await fleet.submit(job, dry_run=dry_run)
            result = await follow(fleet, handle, display)
            if (dry_run or save_plan) and not result.refused:
                plan = await handle.plan()
        code = 0  # the result is shown before the fleet leaves, which waits for its learning
        if result and not (dry_run and result.status == "done"):
            code = display.conclude(result)
        else:
            _show_plan(plan, display)
        if save_plan and plan:
            _save(job, plan, save_plan)
    return code


async def resume(
    settings: Settings, id: str, pairs: list[str], wait: bool, display: Display
) -> int:
    typed = (pair.partition("=") for text in pairs for pair in text.split(","))
    amounts = {name.strip(): value_of(amount, settings.limits) for name, _, amount in typed}
    budget = validate(Budget, amounts, "budget").model_dump(exclude_none=True)
    async with open_fleet(settings) as fleet:
        job = fleet.client.job(id)
        await job.resume(budget or None, private=fleet.private)
        if not (fleet.own or wait or display.data):
            say(f"job {id} resumed")
            return 0
        return display.conclude(await follow(fleet, job, display))


async def follow(fleet: Fleet, job: AsyncJob, display: Display) -> Result:
    """Show the job until it ends, ask what it needs from a person, and cancel it at Ctrl-C."""
    cancelling: list[asyncio.Task[None]] = []
    on_interrupt(lambda: cancelling.append(asyncio.create_task(fleet.abandon(job))))
    stream = sys.stderr if display.data else sys.stdout
    async with (
        open_view(None if display.events else stream, display.verbose) as view,
        Prompts(job, view) as prompts,
    ):
        async for event in job.events():
            if display.events:
                report.write_json(event, display.data)
            view.show([event])
            prompts.notice(event)
    await asyncio.gather(*cancelling)
    return await fleet.finish(job)


async def _check_tools(fleet: Fleet, job: Job) -> None:
    if job.tools and (catalog := await fleet.catalog()):
        for pattern in job.tools:
            if not narrow(catalog, [pattern]):
                raise InputError(f"tools: {unknown_tool(pattern, catalog)}")


def _show_plan(plan: list[Node], display: Display) -> None:
    steps = check_plan(plan)
    if display.json:
        nodes = [node.model_dump(mode="json", exclude_defaults=True) for node in plan]
        report.write_json(
            {"plan": nodes, "critical_path": report.longest_chain(steps)}, display.data
        )
    else:
        report.show_plan(steps)


def _save(job: Job, plan: list[Node], path: Path) -> None:
    """Write a job that runs the plan again as it stands: a new job, with no model needed."""
    written = job.model_copy(update={"id": None, "goal": None, "judge": None, "plan": plan})
    document = written.model_dump(mode="json", exclude_defaults=True)
    if path.suffix.lower() in (".yaml", ".yml"):
        from pentabus.shared.documents import dump_yaml

        text = dump_yaml(document)
    else:
        text = json.dumps(document, indent=2, ensure_ascii=False) + "\n"
    try:
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"--save-plan: {path}: {error.strerror}") from None
    warn(f"the plan is saved in {path}")
