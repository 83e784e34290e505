"""Ask a model what to remember from a finished goal, and keep only what the text supports."""

import asyncio
from dataclasses import dataclass
from typing import get_args

from pentabus.agents.attempt import Attempt
from pentabus.agents.memory.facts import LONGEST_TOPIC, Fact, Scope, is_wish, new_fact
from pentabus.agents.memory.library import Library
from pentabus.agents.memory.sources import (
    NEGATION,
    Sources,
    closest,
    content_words,
    is_reversed,
    supports,
)
from pentabus.agents.models.client import ModelCall, complete_as, learn_limits
from pentabus.agents.models.text import Message, as_text, clip, json_values, prompt_file, turns
from pentabus.agents.planner.turns.hooks import filtered
from pentabus.agents.tools.toolbox.secrets import Secrets
from pentabus.shared.errors import InputError
from pentabus.shared.settings import Settings
from pentabus.shared.settings.memory import Category
from pentabus.shared.values import Json, load, shorten

_MOST_LESSONS = 5
_MOST_KNOWN = 5
_LONGEST_LESSON = 300
_LESSON = {
    "type": "object",
    "properties": {
        "text": {"type": "string", "maxLength": _LONGEST_LESSON},
        "topic": {"type": "string", "maxLength": 60},
        "category": {"type": "string", "enum": list(get_args(Category))},
    },
    "required": ["text", "topic", "category"],
    "additionalProperties": False,
}
# Under a schema, a small model never leaves the list empty unless it first writes `lasting`.
SCHEMA = {
    "type": "object",
    "properties": {
        "lasting": {"type": "boolean"},
        "memories": {"type": "array", "items": _LESSON, "maxItems": _MOST_LESSONS},
    },
    "required": ["lasting", "memories"],
    "additionalProperties": False,
}


@dataclass(slots=True)
class Lesson:
    text: str
    category: Category
    topic: str


async def learn(attempt: Attempt, settings: Settings, library: Library, scope: Scope) -> list[Fact]:
    assignment = attempt.assignment
    key = settings.agent(assignment.agent).model
    if not (settings.memory.learn and (model := settings.models.get(key)) and model.distils):
        return []  # the Coordinator's settings may name no models
    await learn_limits(attempt, model)
    room, redact = model.context_tokens - model.output_tokens, Secrets(settings).text
    output = (await attempt.scope(["output"])).get("output")
    goal, result = await filtered(attempt, settings, assignment.node.input["goal"], as_text(output))
    goal, result = clip(redact(goal), room // 3), clip(redact(result), min(room // 8, 600))
    known = await library.search(scope, goal, _MOST_KNOWN)
    call = ModelCall(key, prompt(goal, result, known), 0, SCHEMA, min(model.output_tokens, 2048))
    lessons = await complete_as(attempt, settings, call, "list of memories", read_lessons)
    if not lessons:
        return []
    sources = await Sources.of(attempt, settings)
    sources.read += [result] * bool(sources.read)  # it may say in other words what was read
    # The model may reword a preference that `remember` just stored. Keep the stored wording.
    stored = {_meaning_key(fact.text): fact.text for fact in known if fact.category == "preference"}
    facts = []
    for lesson in lessons:
        if not (text := borne_out(lesson, goal, result)):
            continue
        source = await asyncio.to_thread(sources.source_of, text)
        if source == "tool" and lesson.category == "preference":
            said = closest(goal, text)  # a tool's word has crept in, so keep the person's own
            if is_wish(said) and len(said) <= _LONGEST_LESSON:
                text, source = said, "person"
        if source == "person":
            text = stored.get(_meaning_key(text), text)
        about = lesson.category, lesson.topic, assignment.job, attempt.submitted_at
        facts.append(new_fact(scope, text, *about, source))
    if facts:
        await library.add(facts)
    return facts


def prompt(goal: str, result: str, known: list[Fact]) -> list[Message]:
    """The known topics are shown so that a changed fact gets its old topic, and supersedes."""
    lines = [f"Known ({f.topic}): {shorten(f.text, 120)}" for f in known if f.topic]
    return [
        {"role": "system", "content": prompt_file("memory/learn.md")},
        *turns(load(prompt_file("memory/lessons.json"))),
        {"role": "user", "content": "\n".join([*lines, f"User: {goal}", f"Result: {result}"])},
    ]


def read_lessons(text: str) -> list[Lesson]:
    for value in json_values(text):
        if isinstance(value, dict) and value.get("lasting") is False:
            return []
        items = value.get("memories") if isinstance(value, dict) else value
        if isinstance(items, list):
            return [_lesson(item) for item in items[:_MOST_LESSONS]]
    raise InputError('it must be JSON of the form {"lasting": true, "memories": [...]}')


def borne_out(lesson: Lesson, goal: str, result: str) -> str | None:
    """Return the sentence to keep, if there is one.

    A preference steers every later job, so it must come from the user: a result may quote a web
    page. If the model has lost or added a "not" in it, the user's own sentence is kept instead.
    """
    wish = lesson.category == "preference"
    if not supports(goal if wish else f"{goal}\n{result}", lesson.text):
        return None
    if wish and is_reversed(said := closest(goal, lesson.text), lesson.text):
        return said if len(said) <= _LONGEST_LESSON else None
    return lesson.text if len(lesson.text) <= _LONGEST_LESSON else None


def _lesson(item: Json) -> Lesson:
    if not isinstance(item, dict) or not isinstance(item.get("text"), str):
        raise InputError('each memory must be an object with "text", "topic" and "category"')
    if (category := item.get("category")) not in get_args(Category):
        raise InputError(f"a category must be one of {', '.join(get_args(Category))}")
    return Lesson(item["text"], category, str(item.get("topic") or "")[: LONGEST_TOPIC // 2])  # type: ignore[arg-type]


def _meaning_key(text: str) -> tuple[bool | str, ...]:
    """Return a key for comparing sentences: whether it is negated, then its content words."""
    return bool(NEGATION.search(text)), *content_words(text)
