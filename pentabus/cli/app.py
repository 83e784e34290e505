"""The table of commands. A command's module is imported on first use, so `--help` is quick."""

from collections.abc import Iterator, Mapping
from importlib import import_module
from typing import Annotated, Any

import typer
from typer import Option
from typer.core import TyperGroup

from pentabus.cli.options import Config

# Command name -> (its module in `commands/`, its summary in `--help`).
COMMANDS = {
    "run": ("run", "Run one job, on the standing fleet or in this process."),
    "submit": ("jobs", "Hand a job to the fleet, and print its id."),
    "wait": ("jobs", "Wait for a job's end, and print its output."),
    "status": ("jobs", "Show a job's nodes, or the fleet's jobs and workers."),
    "watch": ("jobs", "Follow a job, or the whole fleet."),
    "cancel": ("jobs", "Stop a job. Its finished nodes are kept."),
    "resume": ("run", "Carry on a failed, cancelled or escalated job."),
    "approve": ("jobs", "Let a waiting call run."),
    "reject": ("jobs", "Refuse a waiting call."),
    "answer": ("jobs", "Answer a node's question."),
    "signal": ("jobs", "Send an event to a job."),
    "steer": ("jobs", "Give a running agent a message for its next turn."),
    "tools": ("tools", "List the tools that a job can call."),
    "login": ("login", "Log in to an MCP server, for every worker."),
    "vars": ("variables", "List, read or change the fleet's variables."),
    "up": ("processes", "Start a whole fleet, and restart what dies."),
    "coordinator": ("processes", "Start one Coordinator. Its output is the dashboard log."),
    "worker": ("processes", "Start one worker."),
    "replay": ("replay", "Run a job again from its record, calling no model and no tool."),
    "fork": ("replay", "Start a new job that keeps what came before a node, and runs the rest."),
    "chat": ("chat", "Talk with an agent in the terminal."),
    "serve": ("servers", "Serve the agents over HTTP: the OpenAI API, AG-UI, A2A and MCP."),
    "rpc": ("servers", "Speak JSON-RPC on standard input and output."),
    "mcp": ("servers", "Serve the agents as MCP tools, on standard input and output."),
    "dashboard": ("servers", "Serve the web dashboard and its JSON API."),
    "init": ("project", "Write a project that runs at once."),
    "schema": ("project", "Write the JSON Schemas of jobs and settings, for editors."),
    "doctor": ("doctor", "Check Redis, workers, tools, the sandbox and the models."),
    "eval": ("evals", "Run a file of cases against an agent, and score it."),
    "memory": ("memory", "List, search, add, forget and export memories."),
    "delete": ("users", "Erase a job, from Redis and the archive."),
    "forget": ("users", "Erase a user's jobs, conversations and memories."),
    "spend": ("users", "Show tokens and money by user, agent, model or day."),
    "schedule": ("schedules", "List, add, pause, resume or remove jobs that run by the clock."),
}


class _LazyCommands(Mapping[str, Any]):
    def __getitem__(self, name: str) -> Any:
        module_name, summary = COMMANDS[name]
        module = import_module(f"pentabus.cli.commands.{module_name}")
        command = typer.main.get_group(module.commands).commands[name]
        command.help = summary
        return command

    def __iter__(self) -> Iterator[str]:
        return iter(COMMANDS)

    def __len__(self) -> int:
        return len(COMMANDS)


class _Root(TyperGroup):
    def __init__(self, **options: Any) -> None:
        options["commands"] = _LazyCommands()
        super().__init__(**options)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])


app = typer.Typer(
    cls=_Root,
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
def _global_options(
    context: typer.Context,
    config: Config = None,
    version: Annotated[
        bool, Option("--version", help="Print the version.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    if config:
        context.default_map = {context.invoked_subcommand or "": {"config": config}}
