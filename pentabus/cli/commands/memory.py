"""The `memory` commands. They work on the store itself, so no fleet needs to run."""

from collections.abc import Callable, Sequence
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Option

from pentabus.cli.options import AsJson, Config, Trust, start, trusted

if TYPE_CHECKING:
    from pentabus.agents.memory.facts import Fact, Store
    from pentabus.shared.settings import Settings

commands = typer.Typer()
_memory = typer.Typer(no_args_is_help=True)
commands.add_typer(_memory, name="memory", help="List, search, add, forget and export memories.")

User = Annotated[str, Option(metavar="NAME", help="The `user` of the jobs that it is for.")]
Agent = Annotated[str, Option(metavar="NAME", help="The agent that it is for.")]
AnyUser = Annotated[str | None, Option(metavar="NAME", help="Only this user's.")]
AnyAgent = Annotated[str | None, Option(metavar="NAME", help="Only this agent's.")]
Limit = Annotated[int, Option("--limit", "-n", min=1, metavar="N", help="Show at most this many.")]
# Spelt out here, since importing the settings would slow down `pentabus --help`.
Category = Literal["preference", "conclusion", "relation", "news", "data"]


@_memory.command("list")
def list_(
    user: AnyUser = None,
    agent: AnyAgent = None,
    category: Annotated[Category | None, Option(help="Only those of this kind.")] = None,
    everything: Annotated[bool, Option("--all", help="Include superseded ones.")] = False,
    as_json: AsJson = False,
    trust: Trust = None,
    config: Config = None,
) -> None:
    """List memories, the newest first."""

    def run(store: "Store", _: "Settings") -> None:
        facts = [fact for fact in store.facts(user, agent) if category in (None, fact.category)]
        _show([fact for fact in facts if everything or not fact.superseded_by], as_json)

    _start(run, trust, config)


@_memory.command()
def search(
    query: Annotated[str, Argument(metavar='"WORDS"')],
    user: User = "default",
    agent: Agent = "default",
    limit: Limit = 10,
    as_json: AsJson = False,
    trust: Trust = None,
    config: Config = None,
) -> None:
    """Show the memories that fit best, as the tool `recall` would."""

    def run(store: "Store", _: "Settings") -> None:
        from pentabus.agents.memory.facts import Scope
        from pentabus.agents.memory.store import SqlStore

        if isinstance(store, SqlStore):
            store.catch_up(Scope(user, agent))
        _show(store.search(Scope(user, agent), query, limit), as_json)

    _start(run, trust, config)


@_memory.command()
def add(
    text: Annotated[str, Argument(metavar='"SENTENCE"')],
    category: Annotated[Category | None, Option(help="[default: by its wording]")] = None,
    topic: Annotated[
        str | None, Option(metavar="TEXT", help="It supersedes older memories on this topic.")
    ] = None,
    date: Annotated[
        datetime | None, Option(formats=["%Y-%m-%d"], help="When it was said. [default: now]")
    ] = None,
    user: User = "default",
    agent: Agent = "default",
    as_json: AsJson = False,
    trust: Trust = None,
    config: Config = None,
) -> None:
    """Add a memory."""

    def run(store: "Store", settings: "Settings") -> None:
        from pentabus.agents.memory.facts import Scope, new_fact
        from pentabus.shared.errors import InputError
        from pentabus.shared.plan import Job
        from pentabus.shared.plumbing.validation import validate

        settings.agent(agent)  # no job could recall it under a misspelt agent or an invalid user
        validate(Job, {"user": user})
        if date and not 1970 <= date.year <= datetime.now(UTC).year + 1:
            raise InputError(f"--date {date.date()} is not a day on which it can have been said")
        said_at = date.replace(tzinfo=UTC).timestamp() if date else None
        fact = new_fact(Scope(user, agent), text, category, topic, said_at=said_at)
        store.add([fact])
        _show([kept for kept in store.facts(user, agent) if kept.id == fact.id], as_json)

    _start(run, trust, config)


@_memory.command()
def forget(
    ids: Annotated[list[str] | None, Argument(metavar="[ID]...")] = None,
    everything: Annotated[bool, Option("--all", help="All of --user, or of --agent.")] = False,
    user: AnyUser = None,
    agent: AnyAgent = None,
    trust: Trust = None,
    config: Config = None,
) -> None:
    """Delete memories for good."""

    def run(store: "Store", _: "Settings") -> None:
        from pentabus.shared.errors import InputError
        from pentabus.terminal.io import say

        if bool(ids) == everything or (everything and not (user or agent)):
            raise InputError("name the ids to forget, or say --all with --user or --agent")
        facts = {fact.id: fact for fact in store.facts(user, agent)}
        if unknown := [id for id in ids or () if id not in facts]:
            raise InputError(f'there is no memory "{unknown[0]}"; see: pentabus memory list --all')
        chosen = [facts[id] for id in dict.fromkeys(ids or facts)]
        store.forget(chosen)
        say(f"Forgot {len(chosen):,} {'memory' if len(chosen) == 1 else 'memories'}.")

    _start(run, trust, config)


@_memory.command()
def export(
    user: AnyUser = None, agent: AnyAgent = None, trust: Trust = None, config: Config = None
) -> None:
    """Print all memories as JSON, superseded ones too."""
    _start(lambda store, _: _show(store.facts(user, agent), as_json=True), trust, config)


def _start(
    command: Callable[["Store", "Settings"], None], trust: bool | None, config: Path | None
) -> None:
    def run(settings: "Settings") -> int:
        from pentabus.agents.memory.library import open_store

        # Of the code that the settings name, only a store is run here.
        with closing(
            open_store(trusted(settings, trust) if settings.memory.store else settings)
        ) as store:
            command(store, settings)
        return 0

    start(run, config)


def _show(facts: Sequence["Fact"], as_json: bool) -> None:
    from pentabus.terminal.io import one_line, say
    from pentabus.terminal.report import write_json

    if as_json:
        write_json([_record(fact) for fact in facts])
        return
    for fact in facts:
        notes = {"topic": fact.topic, "job": fact.job, "superseded by": fact.superseded_by}
        notes |= {name: value for name, value in fact.scope._asdict().items() if value != "default"}
        said = ", ".join(f"{name} {value}" for name, value in notes.items() if value)
        line = f"{fact.id}  {fact.date}  {fact.category:10}  {fact.text}"
        say(one_line(f"{line}  ({said})" if said else line))
    if not facts:
        say("No memories found.")


def _record(fact: "Fact") -> dict[str, Any]:
    more = {name: getattr(fact, name) for name in ("topic", "job", "said_at", "superseded_by")}
    return {"id": fact.id, **fact.brief(), **fact.scope._asdict(), **more}
