"""`run` and `resume`: start a job or carry it on, and follow it to its end."""

import json
from collections.abc import Coroutine
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from pentabus.cli import options
from pentabus.cli.arguments import job_from, secrets_from, value_of
from pentabus.cli.command import Commands, TakesGoal, Trusted, trusted
from pentabus.fleet import Fleet, open_fleet
from pentabus.shared.catalog import narrow, unknown_tool
from pentabus.shared.documents import dump_yaml
from pentabus.shared.errors import InputError
from pentabus.shared.plan import Budget, JobSpec, Node
from pentabus.shared.plans.graph import check_plan
from pentabus.shared.plumbing.validation import validate
from pentabus.shared.settings import Settings
from pentabus.shared.users import LOCAL_USER
from pentabus.shared.values import Json
from pentabus.terminal import report
from pentabus.terminal.display import Display, follow
from pentabus.terminal.io import say, warn

commands = Commands()


@commands.add(cls=TakesGoal, beside="target")
def run(
    settings: Settings,
    target: options.Target,
    inputs: options.Inputs = None,
    tools: options.Tools = None,
    agent: options.AgentName = None,
    conversation: options.Conversation = None,
    user: options.User = None,
    stdin: Annotated[
        bool | None,
        Option("--stdin/--no-stdin", help="Wait for piped input, or leave it out of the goal."),
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Show the plan; run no tool.")] = False,
    save_plan: Annotated[
        Path | None, Option(metavar="FILE", help="Write the plan as a job file.")
    ] = None,
    as_json: options.AsJson = False,
    as_events: options.AsEvents = False,
    verbose: options.Verbose = False,
    extensions: Annotated[
        list[Path] | None,
        Option("--extension", "-e", metavar="FILE", help="Add a Python file's tools to this run."),
    ] = None,
    trust: options.Trust = None,
    secrets: options.Secrets = None,
    files: options.Files = None,
    id: options.NewId = None,
) -> Coroutine[Any, Any, int]:
    fields = {"id": id, "agent": agent, "conversation": conversation, "user": user}
    # Piped input is read first, so that the trust prompt can then use the terminal.
    job = job_from(target, settings.limits, inputs, tools, stdin, secrets, files, **fields)
    display = Display(as_json, as_events, verbose)
    return _run(trusted(settings, trust), job, display, dry_run, save_plan, extensions or [])


async def _run(
    settings: Settings,
    job: JobSpec,
    display: Display,
    dry_run: bool,
    save_plan: Path | None,
    extensions: list[Path],
) -> int:
    if save_plan and (save_plan.is_dir() or not save_plan.parent.is_dir()):
        raise InputError(f"--save-plan: {save_plan} is not a file in a folder that exists")
    tools = []
    if extensions:
        from pentabus.agents.tools.sources.registry import extension_tools

        tools = extension_tools(extensions)
    async with open_fleet(settings, tools) as fleet:
        await _check_tools(fleet, job)
        result, plan = None, job.plan
        if dry_run and plan:
            await fleet.check(job.model_copy(update={"judge": False}))
        else:
            earlier = await fleet.client.job(job.id).record() if job.id and not dry_run else None
            handle = await fleet.submit(job, dry_run=dry_run)
            if earlier and earlier.ended_at and not earlier.refused:
                warn(
                    f"job {job.id} has run already, and what follows is its record; "
                    "give it a new id, or use `pentabus resume`"
                )
            result = await follow(fleet, handle, display)
            if (dry_run or save_plan) and not result.refused:
                plan = await handle.plan()
        code = 0  # show the result first: closing the fleet waits for memories to be distilled
        if result and not (dry_run and result.status == "done"):
            code = display.conclude(result)
        else:
            _show_plan(plan, display)
        if save_plan and plan:
            _save(job, plan, save_plan)
    return code


@commands.add()
async def resume(
    settings: Trusted,
    id: options.Id,
    budget: Annotated[
        list[str] | None, Option(metavar="usd=30", help="A new tokens, usd, seconds or nodes.")
    ] = None,
    wait: Annotated[bool, Option("--wait", help="Follow it on a standing fleet too.")] = False,
    as_json: options.AsJson = False,
    as_events: options.AsEvents = False,
    verbose: options.Verbose = False,
    secrets: options.Secrets = None,
    failed: Annotated[
        bool, Option("--failed", help="Run again the failures that a finished job got past.")
    ] = False,
) -> int:
    display = Display(as_json, as_events, verbose)
    typed = (pair.partition("=") for text in budget or () for pair in text.split(","))
    amounts = {name.strip(): value_of(amount, settings.limits) for name, _, amount in typed}
    limits = validate(Budget, amounts, "budget").model_dump(exclude_none=True)
    async with open_fleet(settings) as fleet:
        job = fleet.client.job(id)
        await job.resume(
            limits or None, private=fleet.private, secrets=secrets_from(secrets), failed=failed
        )
        if not (fleet.own or wait or display.data):
            say(f"job {id} resumed")
            return 0
        return display.conclude(await follow(fleet, job, display))


async def _check_tools(fleet: Fleet, job: JobSpec) -> None:
    if job.tools and (catalog := await fleet.catalog()):
        for pattern in job.tools:
            if not narrow(catalog, [pattern]):
                raise InputError(f"tools: {unknown_tool(pattern, catalog)}")


def _show_plan(plan: list[Node], display: Display) -> None:
    checked = check_plan(plan)
    if display.json:
        nodes = [node.model_dump(mode="json", exclude_defaults=True) for node in plan]
        report.write_json(
            {"plan": nodes, "critical_path": report.longest_chain(checked)}, display.data
        )
    else:
        report.show_plan(checked)


def _save(job: JobSpec, plan: list[Node], path: Path) -> None:
    """Write a job file that runs the same plan as a new job, with no Planner or judge."""
    left_out: dict[str, Json] = {
        "id": None,
        "goal": None,
        "judge": None,
        "secrets": {},
        "files": [],
        "user": None if job.user == LOCAL_USER else job.user,
    }
    written = job.model_copy(update={**left_out, "plan": plan})
    document = written.model_dump(mode="json", exclude_defaults=True)
    if path.suffix.lower() in (".yaml", ".yml"):
        text = dump_yaml(document)
    else:
        text = json.dumps(document, indent=2, ensure_ascii=False) + "\n"
    try:
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"--save-plan: {path}: {error.strerror}") from None
    warn(f"the plan is saved in {path}")
