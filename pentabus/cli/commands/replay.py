"""The commands that work from a job's record: `replay`, `fork` and `status --mermaid`."""

import asyncio
import os
import sys
from dataclasses import dataclass
from pathlib import Path

from pentabus.cli.arguments import halves, text_of, value_of
from pentabus.cli.commands.jobs import connect, find_fleet
from pentabus.cli.commands.run import Display, follow
from pentabus.fleet import open_fleet
from pentabus.replay.recording import Recording
from pentabus.shared.errors import BusError, InputError, suggest
from pentabus.shared.records import Exchange
from pentabus.shared.settings import Settings
from pentabus.shared.values import Json, dump
from pentabus.terminal import report
from pentabus.terminal.io import one_line, paragraphs, say, warn, write
from pentabus.terminal.log import duration
from pentabus.terminal.views import open_view

_MOST_DIVERGENCES = 10


@dataclass
class Changes:
    """What `--live` changes in a request."""

    prompt: str | None = None
    system: str | None = None
    model: str | None = None
    temperature: float | None = None


async def read(settings: Settings, id: str) -> Recording:
    if await find_fleet(settings):
        try:
            async with connect(settings) as client:
                await client.check()
                return await Recording.read(settings, client, id)
        except BusError as error:
            warn(f"{error}; looking in the archive")
    return await Recording.read(settings, None, id)


async def mermaid(settings: Settings, id: str | None, as_json: bool) -> None:
    from pentabus.terminal.mermaid import flowchart

    if id is None or as_json:
        raise InputError("--mermaid needs a job's id, and does not go with --json")
    say(flowchart(await read(settings, id)))


async def replay(settings: Settings, id: str, display: Display) -> int:
    from pentabus.replay.stage import staged

    stream = sys.stderr if display.data else sys.stdout
    async with (
        staged(settings, await read(settings, id)) as stage,
        open_view(None if display.events else stream, display.verbose) as view,
        asyncio.TaskGroup() as group,
    ):
        conducting = group.create_task(stage.conduct())
        async for event in stage.job.events():
            if event.type != "node.waiting":  # that is only how a node outlasts the record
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


async def one_request(
    settings: Settings, id: str, path: str | None, live: bool, changes: Changes, as_json: bool
) -> None:
    if path is None:
        raise InputError("--live and its changes are for one request; name its node with --node")
    if not live and changes != Changes():
        raise InputError("a changed request has no recorded reply; add --live to send it")
    recording = await read(settings, id)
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
            say(f"--- {message['role']}\n{_said(message)}\n")
        say(f"--- the reply: {_heading(old)}\n{old.error or _said(old.reply)}")


async def _send(settings: Settings, old: Exchange, changes: Changes) -> Exchange:
    from pentabus.agents.models.client import ModelCall
    from pentabus.agents.models.standalone import ask

    request = old.request
    key = changes.model if changes.model and changes.model in settings.models else old.model
    model = settings.model(key)
    if changes.model not in settings.models:  # another model on the same server
        model.name = changes.model or request["model"]
    messages = list(request["messages"])
    if changes.system is not None:
        rest = messages[messages[0]["role"] == "system" :]
        messages = [{"role": "system", "content": _given(changes.system, settings)}, *rest]
    if changes.prompt is not None:
        last = max(at for at, message in enumerate(messages) if message["role"] == "user")
        messages[last] = {"role": "user", "content": _given(changes.prompt, settings)}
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


def _given(text: str, settings: Settings) -> str:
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
    table.add_row(*(Text(paragraphs(e.error or _said(e.reply))) for e in (old, new)))
    Console().print(table)


def _heading(exchange: Exchange) -> str:
    request, usage = exchange.request, exchange.usage
    warmth = f", temperature {request['temperature']:g}" if "temperature" in request else ""
    tokens = f", {usage.tokens:,} tokens" if usage else ""
    return f"{request['model']}{warmth}{tokens}, {duration(exchange.seconds)}"


def _said(message: Json) -> str:
    calls = (call["function"] for call in message.get("tool_calls", ()))
    text = message.get("content") or ""
    parts = [text if isinstance(text, str) else dump(text)]
    return "\n".join(filter(None, (*parts, *(f"{c['name']}({c['arguments']})" for c in calls))))


async def fork(settings: Settings, id: str, start: str, pairs: list[str], display: Display) -> int:
    from pentabus.replay.fork import Fork

    copy = Fork(settings, await read(settings, id), start)
    for name, text in map(halves, pairs):
        copy.change(name, text if copy.holds_text(name) else value_of(text, settings.limits))
    async with open_fleet(settings) as fleet:
        job = fleet.client.job(await copy.store(fleet.client))
        for note in copy.notes:
            warn(note)
        await job.resume(private=fleet.private)
        if fleet.private:
            fleet.unfinished.add(job.id)
        return display.conclude(await follow(fleet, job, display))
