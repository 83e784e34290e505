"""Answer one prompt with text, or with a value that fits a schema, and stream it as events."""

import asyncio
from dataclasses import replace
from functools import partial

from pentabus.agents.attempt import Attempt
from pentabus.agents.conformance import check_schema, misfit
from pentabus.agents.models.client import Call, Listener, complete, complete_as
from pentabus.agents.models.text import Message, json_values, prompt_file
from pentabus.shared.errors import InputError, ModelError
from pentabus.shared.settings import Settings
from pentabus.shared.values import Json, dump

_DELTA_SECONDS = 0.05


class _Deltas(Listener):
    """Send text as `text.delta` events. An event for each token would flood the bus."""

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        self._held = ""
        self._sent = False
        self._timer: asyncio.TimerHandle | None = None

    async def hear(self, text: str) -> None:
        self._held += text
        self._timer = self._timer or asyncio.get_running_loop().call_later(
            _DELTA_SECONDS, self.flush
        )

    def restart(self) -> bool:
        self._held = ""
        if self._sent:
            self._attempt.emit("text.delta", "", {"restart": True})
            self._sent = False
        return True

    def flush(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if self._held:
            self._attempt.emit("text.delta", self._held)
            self._held, self._sent = "", True


async def answer(
    attempt: Attempt,
    settings: Settings,
    prompt: str,
    schema: dict[str, Json] | None,
    model: str | None,
    max_tokens: int | None,
) -> Json:
    agent = settings.agent(attempt.assignment.agent)
    messages: list[Message] = [{"role": "user", "content": prompt}]
    key, deltas = model or agent.model, _Deltas(attempt)
    call = Call(key, messages, agent.temperature.writing, schema, max_tokens, deltas)
    try:
        if schema is not None:
            check_schema(schema)
            form = prompt_file("ask.md").format(schema=dump(schema))
            call = replace(call, messages=[{"role": "system", "content": form}, *messages])
            return await complete_as(attempt, settings, call, "answer", partial(_fitting, schema))
        reply = await complete(attempt, settings, call)
    finally:
        deltas.flush()
    if not reply.text.strip():
        raise ModelError(f'the model "{key}" gave no text{": " + reply.cut if reply.cut else ""}')
    if reply.cut and max_tokens is None:
        return f"{reply.text}\n[{reply.cut}]"
    return reply.text


def _fitting(schema: dict[str, Json], text: str) -> Json:
    """Return the first value in a reply that fits, or raise an InputError about the first."""
    faults = []
    try:
        for value in json_values(text):
            if (fault := misfit(value, schema)) is None:
                return value
            faults.append(fault)
    except InputError as error:
        faults.insert(0, str(error))
    # Asked for a word, a model that is not held to the schema leaves off the quotes.
    if ("type" in schema or "enum" in schema) and misfit(text.strip(), schema) is None:
        return text.strip()
    raise InputError(faults[0] if faults else "it is not JSON")
