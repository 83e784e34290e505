"""Answer one prompt with text, or with a value that fits a schema, and stream it as events."""

from dataclasses import replace
from functools import partial

from pentabus.agents.models.account import Account
from pentabus.agents.models.client import ModelCall, complete, complete_as
from pentabus.agents.models.deltas import Deltas
from pentabus.agents.models.request import Answer
from pentabus.agents.models.text import Message, json_values, prompt_file
from pentabus.shared.errors import InputError, ModelError
from pentabus.shared.json_schema import check_schema, misfit
from pentabus.shared.settings import Settings
from pentabus.shared.settings.agents import AgentSettings
from pentabus.shared.values import Json, dump


async def answer(
    account: Account,
    settings: Settings,
    agent: AgentSettings,
    prompt: str,
    schema: dict[str, Json] | None,
    model: str | None,
    max_tokens: int | None,
) -> Json:
    messages: list[Message] = [{"role": "user", "content": prompt}]
    key, deltas = model or agent.model, Deltas(account)
    call = ModelCall(
        key, messages, agent.temperature.writing, schema, max_tokens, deltas, agent.reasoning
    )
    call = replace(call, firm=max_tokens is not None)
    with deltas:
        if schema is not None:
            check_schema(schema)
            form = prompt_file("models/ask.md").format(schema=dump(schema))
            call = replace(call, messages=[{"role": "system", "content": form}, *messages])
            return await complete_as(account, settings, call, "answer", partial(fitting, schema))
        return reply_text(call, await complete(account, settings, call))


def reply_text(call: ModelCall, reply: Answer) -> str:
    """Return a reply's text, with a note if a cap that the user did not set cut it off."""
    if not reply.text.strip():
        why = f": {reply.cut}" if reply.cut else ""
        raise ModelError(f'the model "{call.model}" gave no text{why}')
    return f"{reply.text}\n[{reply.cut}]" if reply.cut and not call.firm else reply.text


def fitting(schema: dict[str, Json], text: str) -> Json:
    """Return the first JSON value in `text` that fits `schema`, or raise an InputError."""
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
