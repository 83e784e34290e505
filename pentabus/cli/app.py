"""The commands and their options. Each imports what it needs when called, so `--help` is quick."""

from collections.abc import Coroutine
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from pentabus.cli import frontends, project, records
from pentabus.cli.commands import dashboard, evals, memory, schedules
from pentabus.cli.frontends import AgentName, Conversation, User
from pentabus.cli.options import (
    AnyId,
    AsEvents,
    AsJson,
    By,
    Config,
    Id,
    Inputs,
    NodePath,
    TakesGoal,
    Target,
    Tools,
    Trust,
    Verbose,
    start,
    trusted,
)

if TYPE_CHECKING:
    from pentabus.shared.settings import Settings

app = typer.Typer(
    help="Run jobs, written as plans or as goals, on a durable fleet of workers.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"pentabus {version('pentabus')}")
        raise typer.Exit


@app.callback()
def _before(
    context: typer.Context,
    config: Config = None,
    version: Annotated[
        bool, Option("--version", help="Print the version.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    if config:
        context.default_map = {context.invoked_subcommand or "": {"config": config}}


@app.command(cls=TakesGoal)
def run(
    target: Target,
    inputs: Inputs = None,
    tools: Tools = None,
    agent: AgentName = None,
    conversation: Conversation = None,
    user: User = None,
    stdin: Annotated[
        bool | None,
        Option("--stdin/--no-stdin", help="Wait for piped input, or leave it out of the goal."),
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Show the plan; run no tool.")] = False,
    save_plan: Annotated[
        Path | None, Option(metavar="FILE", help="Write the plan as a job file.")
    ] = None,
    as_json: AsJson = False,
    as_events: AsEvents = False,
    verbose: Verbose = False,
    extensions: Annotated[
        list[Path] | None,
        Option("--extension", "-e", metavar="FILE", help="Add a Python file's tools to this run."),
    ] = None,
    trust: Trust = None,
    config: Config = None,
) -> None:
    """Run one job, on the standing fleet or in this process."""

    def command(settings: "Settings") -> Coroutine[Any, Any, int]:
        from pentabus.cli.arguments import job_from

        fields = {"agent": agent, "conversation": conversation, "user": user}
        job = job_from(target, settings.limits, inputs or [], tools, stdin, **fields)
        from pentabus.cli.commands.run import Display, run

        display = Display(as_json, as_events, verbose)
        return run(trusted(settings, trust), job, display, dry_run, save_plan, extensions or [])

    start(command, config, target)


@app.command(cls=TakesGoal)
def submit(
    target: Target,
    inputs: Inputs = None,
    tools: Tools = None,
    agent: AgentName = None,
    conversation: Conversation = None,
    user: User = None,
    stdin: Annotated[bool, Option("--stdin", help="Add piped input to the goal.")] = False,
    config: Config = None,
) -> None:
    """Hand a job to the fleet, and print its id."""
    from pentabus.cli.arguments import job_from
    from pentabus.cli.commands.jobs import submit

    fields = {"agent": agent, "conversation": conversation, "user": user}
    start(
        lambda s: submit(s, job_from(target, s.limits, inputs or [], tools, stdin, **fields)),
        config,
    )


@app.command()
def wait(
    id: Id,
    timeout: Annotated[
        float | None, Option(metavar="SECONDS", min=0, help="Then give up, with exit code 124.")
    ] = None,
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """Wait for a job's end, and print its output."""
    from pentabus.cli.commands.jobs import wait

    start(lambda settings: wait(settings, id, as_json, timeout), config)


@app.command()
def status(
    id: AnyId = None,
    as_json: AsJson = False,
    as_mermaid: Annotated[bool, Option("--mermaid", help="Print its graph as Mermaid.")] = False,
    config: Config = None,
) -> None:
    """Show a job's nodes, or the fleet's jobs and workers."""
    if as_mermaid:
        from pentabus.cli.commands.replay import mermaid

        start(lambda settings: mermaid(settings, id, as_json), config)
    from pentabus.cli.commands.jobs import status

    start(lambda settings: status(settings, id, as_json), config)


@app.command()
def watch(
    id: AnyId = None, as_events: AsEvents = False, verbose: Verbose = False, config: Config = None
) -> None:
    """Follow a job, or the whole fleet."""
    from pentabus.cli.commands.jobs import watch

    start(lambda settings: watch(settings, id, as_events, verbose), config)


@app.command()
def cancel(id: Id, config: Config = None) -> None:
    """Stop a job. Its finished nodes are kept."""
    from pentabus.cli.commands.jobs import tell

    start(lambda s: tell(s, id, lambda job: job.cancel(), f"job {id} cancelled"), config)


@app.command()
def resume(
    id: Id,
    budget: Annotated[
        list[str] | None, Option(metavar="usd=30", help="A new tokens, usd, seconds or nodes.")
    ] = None,
    wait: Annotated[bool, Option("--wait", help="Follow it on a standing fleet too.")] = False,
    as_json: AsJson = False,
    as_events: AsEvents = False,
    verbose: Verbose = False,
    trust: Trust = None,
    config: Config = None,
) -> None:
    """Carry on a failed, cancelled or escalated job."""
    from pentabus.cli.commands.run import Display, resume

    display = Display(as_json, as_events, verbose)
    start(lambda s: resume(trusted(s, trust), id, budget or [], wait, display), config)


@app.command()
def approve(id: Id, node: NodePath, by: By = None, config: Config = None) -> None:
    """Let a waiting call run."""
    from pentabus.cli.commands.jobs import tell

    start(lambda s: tell(s, id, lambda job: job.approve(node, by), f"{node} approved"), config)


@app.command()
def reject(
    id: Id,
    node: NodePath,
    reason: Annotated[str | None, Option(metavar="TEXT", help="It goes to the Planner.")] = None,
    by: By = None,
    config: Config = None,
) -> None:
    """Refuse a waiting call."""
    from pentabus.cli.commands.jobs import tell

    start(
        lambda s: tell(s, id, lambda job: job.reject(node, reason, by), f"{node} rejected"), config
    )


@app.command()
def answer(
    id: Id,
    node: NodePath,
    text: Annotated[str, Argument(metavar="TEXT", help="The answer.")],
    by: By = None,
    config: Config = None,
) -> None:
    """Answer a node's question."""
    from pentabus.cli.commands.jobs import tell

    start(lambda s: tell(s, id, lambda job: job.answer(node, text, by), f"{node} answered"), config)


@app.command()
def tools(
    name: Annotated[str | None, Argument(metavar="NAME", help="Show this one in full.")] = None,
    as_json: AsJson = False,
    trust: Trust = None,
    config: Config = None,
) -> None:
    """List the tools that a job can call."""
    from pentabus.cli.commands.jobs import tools

    start(lambda s: tools(trusted(s, trust), name, as_json), config)


@app.command("vars", context_settings={"ignore_unknown_options": True})  # a value may be -1
def variables(
    words: Annotated[
        list[str] | None, Argument(metavar="[get NAME | set NAME VALUE | unset NAME]")
    ] = None,
    job: Annotated[str | None, Option(metavar="ID", help="Read this job's instead.")] = None,
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """List, read or change the fleet's variables."""
    from pentabus.cli.commands.jobs import variables

    start(lambda settings: variables(settings, words or [], job, as_json), config)


@app.command()
def up(
    executors: Annotated[int, Option(metavar="N", min=1, help="Executor processes.")] = 1,
    verbose: Verbose = False,
    trust: Trust = None,
    config: Config = None,
) -> None:
    """Start a whole fleet, and restart what dies."""
    from pentabus.local.supervisor import supervise

    start(lambda s: supervise(trusted(s, trust), executors=executors, verbose=verbose), config)


@app.command()
def coordinator(verbose: Verbose = False, config: Config = None) -> None:
    """Start one Coordinator. Its output is the dashboard log."""
    from pentabus.cli.commands.processes import coordinator

    start(lambda settings: coordinator(settings, verbose), config)


@app.command()
def worker(
    roles: Annotated[
        list[str],
        Option("--role", metavar="ROLE", help="planner, executor, evaluator, memory or isolated."),
    ],
    concurrency: Annotated[int | None, Option(metavar="N", min=1, help="Nodes at once.")] = None,
    queues: Annotated[
        list[str] | None, Option("--queue", metavar="NAME", help="Serve the tools of this queue.")
    ] = None,
    trust: Trust = None,
    config: Config = None,
) -> None:
    """Start one worker."""
    from pentabus.cli.commands.processes import isolated, worker

    serve = isolated if "isolated" in roles else worker
    start(lambda s: serve(trusted(s, trust), roles, concurrency, queues or []), config)


for _more in (records, frontends, project, dashboard, memory, evals, schedules):
    app.add_typer(_more.commands)
