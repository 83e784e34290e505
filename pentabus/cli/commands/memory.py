"""`pentabus memory` and its subcommands. They open the store directly, so no fleet need run."""

from collections.abc import Sequence
from contextlib import closing
from datetime import UTC, datetime
from typing import Annotated, Any

from typer import Argument, Option

from pentabus.agents.memory.facts import Fact, Scope, Store, new_fact
from pentabus.agents.memory.store import SqlStore, open_store
from pentabus.cli.command import Commands, trusted
from pentabus.cli.options import AsJson, Trust
from pentabus.shared.errors import InputError
from pentabus.shared.plan import JobSpec
from pentabus.shared.plumbing.validation import validate
from pentabus.shared.settings import Settings
from pentabus.shared.settings.memory import Category
from pentabus.shared.users import LOCAL_USER
from pentabus.terminal.io import one_line, say
from pentabus.terminal.report import write_json

User = Annotated[str, Option(metavar="NAME", help="The `user` of the jobs that it is for.")]
Agent = Annotated[str, Option(metavar="NAME", help="The agent that it is for.")]
AnyUser = Annotated[str | None, Option(metavar="NAME", help="Only this user's.")]
AnyAgent = Annotated[str | None, Option(metavar="NAME", help="Only this agent's.")]
Limit = Annotated[int, Option("--limit", "-n", min=1, metavar="N", help="Show at most this many.")]

commands = Commands()
memory = Commands(no_args_is_help=True)
commands.add_typer(memory, name="memory")


@memory.add("list")
def list_(
    settings: Settings,
    user: AnyUser = None,
    agent: AnyAgent = None,
    category: Annotated[Category | None, Option(help="Only those of this kind.")] = None,
    everything: Annotated[bool, Option("--all", help="Include superseded ones.")] = False,
    as_json: AsJson = False,
    trust: Trust = None,
) -> None:
    """List memories, the newest first."""
    with _open(settings, trust) as store:
        facts = [fact for fact in store.facts(user, agent) if category in (None, fact.category)]
        _show([fact for fact in facts if everything or not fact.superseded_by], as_json)


@memory.add()
def search(
    settings: Settings,
    query: Annotated[str, Argument(metavar='"WORDS"')],
    user: User = LOCAL_USER,
    agent: Agent = "default",
    limit: Limit = 10,
    as_json: AsJson = False,
    trust: Trust = None,
) -> None:
    """Show the memories that fit best, as the tool `recall` would."""
    with _open(settings, trust) as store:
        if isinstance(store, SqlStore):
            store.catch_up(Scope(user, agent))
        _show(store.search(Scope(user, agent), query, limit), as_json)


@memory.add()
def add(
    settings: Settings,
    text: Annotated[str, Argument(metavar='"SENTENCE"')],
    category: Annotated[Category | None, Option(help="[default: by its wording]")] = None,
    topic: Annotated[
        str | None, Option(metavar="TEXT", help="It supersedes older memories on this topic.")
    ] = None,
    date: Annotated[
        datetime | None, Option(formats=["%Y-%m-%d"], help="When it was said. [default: now]")
    ] = None,
    user: User = LOCAL_USER,
    agent: Agent = "default",
    as_json: AsJson = False,
    trust: Trust = None,
) -> None:
    """Add a memory."""
    with _open(settings, trust) as store:
        settings.agent(agent)  # no job could recall it under a misspelt agent or an invalid user
        validate(JobSpec, {"user": user})
        if date and not 1970 <= date.year <= datetime.now(UTC).year + 1:
            raise InputError(f"--date {date.date()} is not a day on which it can have been said")
        said_at = date.replace(tzinfo=UTC).timestamp() if date else None
        fact = new_fact(Scope(user, agent), text, category, topic, said_at=said_at)
        store.add([fact])
        _show([kept for kept in store.facts(user, agent) if kept.id == fact.id], as_json)


@memory.add()
def forget(
    settings: Settings,
    ids: Annotated[list[str] | None, Argument(metavar="[ID]...")] = None,
    everything: Annotated[bool, Option("--all", help="All of --user, or of --agent.")] = False,
    user: AnyUser = None,
    agent: AnyAgent = None,
    trust: Trust = None,
) -> None:
    """Delete memories for good."""
    with _open(settings, trust) as store:
        if bool(ids) == everything or (everything and not (user or agent)):
            raise InputError("name the ids to forget, or say --all with --user or --agent")
        facts = {fact.id: fact for fact in store.facts(user, agent)}
        if unknown := [id for id in ids or () if id not in facts]:
            raise InputError(f'there is no memory "{unknown[0]}"; see: pentabus memory list --all')
        chosen = [facts[id] for id in dict.fromkeys(ids or facts)]
        store.forget(chosen)
        say(f"Forgot {len(chosen):,} {'memory' if len(chosen) == 1 else 'memories'}.")


@memory.add()
def export(
    settings: Settings, user: AnyUser = None, agent: AnyAgent = None, trust: Trust = None
) -> None:
    """Print all memories as JSON, superseded ones too."""
    with _open(settings, trust) as store:
        _show(store.facts(user, agent), as_json=True)


def _open(settings: Settings, trust: bool | None) -> closing[Store]:
    """Ask for trust only if the settings name a custom store: no other user code runs here."""
    return closing(open_store(trusted(settings, trust) if settings.memory.store else settings))


def _show(facts: Sequence[Fact], as_json: bool) -> None:
    if as_json:
        write_json([_as_json(fact) for fact in facts])
        return
    for fact in facts:
        notes = {"topic": fact.topic, "job": fact.job, "superseded by": fact.superseded_by}
        notes["from"] = "a tool" if fact.source == "tool" else None
        notes |= {name: value for name, value in fact.scope._asdict().items() if value != "default"}
        said = ", ".join(f"{name} {value}" for name, value in notes.items() if value)
        line = f"{fact.id}  {fact.date}  {fact.category:10}  {fact.text}"
        say(one_line(f"{line}  ({said})" if said else line))
    if not facts:
        say("No memories found.")


def _as_json(fact: Fact) -> dict[str, Any]:
    more = {name: getattr(fact, name) for name in ("topic", "job", "said_at", "superseded_by")}
    more["source"] = fact.source
    return {"id": fact.id, **fact.brief(), **fact.scope._asdict(), **more}
