"""`replay` and `fork`: run a recorded job again, in whole or in part, or resend one request."""

import asyncio
import os
import sys
from collections.abc import Coroutine
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from pentabus.agents.models.client import ModelCall
from pentabus.agents.models.standalone import ask
from pentabus.cli.arguments import split_input, text_of, value_of
from pentabus.cli.command import Commands, Trusted, trusted
from pentabus.cli.connect import read_recording
from pentabus.cli.options import AsEvents, AsJson, Id, Trust, Verbose
from pentabus.fleet import open_fleet
from pentabus.replay.fork import Fork
from pentabus.shared.errors import InputError, suggest
from pentabus.shared.records import Exchange
from pentabus.shared.settings import Settings
from pentabus.shared.values import Json, dump
from pentabus.terminal import report
from pentabus.terminal.display import Display, follow
from pentabus.terminal.io import one_line, paragraphs, say, warn, write
from pentabus.terminal.log import duration

_MOST_DIVERGENCES = 10

commands = Commands()


@dataclass
class _Changes:
    """What `--live` changes in a request."""

    prompt: str | None = None
    system: str | None = None
    model: str | None = None
    temperature: float | None = None


@commands.add()
def replay(
    settings: Settings,
    id: Id,
    node: Annotated[
        str | None,
        Option("--node", metavar="NODE", help="Show this node's model request and reply."),
    ] = None,
    live: Annotated[bool, Option("--live", help="Send that request to the model again.")] = False,
    prompt: Annotated[
        str | None, Option(metavar="TEXT|@FILE", help="In place of its last user message.")
    ] = None,
    system: Annotated[
        str | None, Option(metavar="TEXT|@FILE", help="In place of its system message.")
    ] = None,
    model: Annotated[
        str | None, Option(metavar="NAME", help="A key of `models`, or a name on the same server.")
    ] = None,
    temperature: Annotated[float | None, Option(metavar="T", min=0, max=2)] = None,
    as_json: AsJson = False,
    as_events: AsEvents = False,
    verbose: Verbose = False,
    trust: Trust = None,
) -> Coroutine[Any, Any, int | None]:
    changes = _Changes(prompt, system, model, temperature)
    if node or live or changes != _Changes():
        return _one_request(settings, id, node, live, changes, as_json)
    return _whole_job(trusted(settings, trust), id, Display(as_json, as_events, verbose))


async def _whole_job(settings: Settings, id: str, display: Display) -> int:
    from pentabus.replay.stage import staged

    async with (
        staged(settings, await read_recording(settings, id)) as stage,
        display.view() as view,
        asyncio.TaskGroup() as group,
    ):
        conducting = group.create_task(stage.conduct())
        async for event in stage.job.events():
            if event.type != "node.waiting":  # in a replay, it only means that the record ran out
                view.show([event])
                if display.events:
                    report.write_json(event, display.data)
    result = conducting.result()
    code = display.conclude(result)
    for found in result.divergences[:_MOST_DIVERGENCES]:
        warn(one_line(f"diverges at {found.node or 'the end'}: {found.what}"))
        if found.recorded is not None and found.replayed is not None:
            write(sys.stderr, f"  recorded: {one_line(found.recorded)}")
            write(sys.stderr, f"  replayed: {one_line(found.replayed)}")
    if (more := len(result.divergences) - _MOST_DIVERGENCES) > 0:
        warn(f"and in {more:,} more places; --json lists them all")
    if not result.divergences:
        warn("the replay matches the record")
    return code


async def _one_request(
    settings: Settings, id: str, path: str | None, live: bool, changes: _Changes, as_json: bool
) -> None:
    if path is None:
        raise InputError("--live and its changes are for one request; name its node with --node")
    if not live and changes != _Changes():
        raise InputError("a changed request has no recorded reply; add --live to send it")
    recording = await read_recording(settings, id)
    recording.node(path)
    if not (asked := recording.asked.get(path)):
        others = suggest("", recording.asked) or "; none of the job's nodes did"
        raise InputError(f'node "{path}" asked no model{others}')
    old = next((exchange for exchange in reversed(asked) if exchange.reply), asked[-1])
    if live:
        new = await _send(settings, old, changes)
        report.write_json({"recorded": old, "live": new}) if as_json else _side_by_side(old, new)
    elif as_json:
        report.write_json({"recorded": old})
    else:
        for message in old.request["messages"]:
            say(f"--- {message['role']}\n{_message_text(message)}\n")
        say(f"--- the reply: {_heading(old)}\n{old.error or _message_text(old.reply)}")


async def _send(settings: Settings, old: Exchange, changes: _Changes) -> Exchange:
    request = old.request
    key = changes.model if changes.model and changes.model in settings.models else old.model
    model = settings.model(key)
    if changes.model not in settings.models:  # another model on the same server
        model.name = changes.model or request["model"]
    messages = list(request["messages"])
    if changes.system is not None:
        rest = messages[messages[0]["role"] == "system" :]
        messages = [{"role": "system", "content": _text_or_file(changes.system, settings)}, *rest]
    if changes.prompt is not None:
        last = max(at for at, message in enumerate(messages) if message["role"] == "user")
        messages[last] = {"role": "user", "content": _text_or_file(changes.prompt, settings)}
    temperature = request.get("temperature", 1)
    if changes.temperature is not None:
        temperature = changes.temperature
        model.options.pop("temperature", None)
    form = request.get("response_format")
    call = ModelCall(
        key,
        messages,
        temperature,
        form and form.get("json_schema", {}).get("schema", {"type": "object"}),
        request.get("max_tokens") or request.get("max_completion_tokens"),
        reasoning=request.get("reasoning_effort"),
        tools=request.get("tools", []),
    )
    return await ask(settings, call, old.node)


def _text_or_file(text: str, settings: Settings) -> str:
    if not text.startswith("@"):
        return text_of(os.fsencode(text), settings.limits, "the new message")
    try:
        with Path(text[1:]).open("rb") as file:
            return text_of(file.read(settings.limits.job_bytes + 1), settings.limits, text[1:])
    except OSError as error:
        raise InputError(f"{text[1:]} cannot be read: {error.strerror}") from None


def _side_by_side(old: Exchange, new: Exchange) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.MINIMAL, expand=True, show_edge=False)
    for name, exchange in (("recorded", old), ("live", new)):
        table.add_column(Text(f"{name}\n{one_line(_heading(exchange))}"), ratio=1, overflow="fold")
    table.add_row(*(Text(paragraphs(e.error or _message_text(e.reply))) for e in (old, new)))
    Console().print(table)


def _heading(exchange: Exchange) -> str:
    request, usage = exchange.request, exchange.usage
    temperature = f", temperature {request['temperature']:g}" if "temperature" in request else ""
    tokens = f", {usage.tokens:,} tokens" if usage else ""
    return f"{request['model']}{temperature}{tokens}, {duration(exchange.seconds)}"


def _message_text(message: Json) -> str:
    calls = (call["function"] for call in message.get("tool_calls", ()))
    text = message.get("content") or ""
    parts = [text if isinstance(text, str) else dump(text)]
    return "\n".join(filter(None, (*parts, *(f"{c['name']}({c['arguments']})" for c in calls))))


@commands.add()
async def fork(
    settings: Trusted,
    id: Id,
    node: Annotated[str, Option("--from", metavar="NODE", help="The first node to run again.")],
    inputs: Annotated[
        list[str] | None,
        Option("--input", "-i", metavar="NAME=VALUE", help="A job's input, or NODE's argument."),
    ] = None,
    as_json: AsJson = False,
    as_events: AsEvents = False,
    verbose: Verbose = False,
) -> int:
    display = Display(as_json, as_events, verbose)
    copy = Fork(settings, await read_recording(settings, id), node)
    for name, text in map(split_input, inputs or []):
        copy.change(name, text if copy.holds_text(name) else value_of(text, settings.limits))
    async with open_fleet(settings) as fleet:
        job = fleet.client.job(await copy.store(fleet.client))
        for note in copy.notes:
            warn(note)
        await job.resume(private=fleet.private)
        if fleet.private:
            fleet.unfinished.add(job.id)
        return display.conclude(await follow(fleet, job, display))
