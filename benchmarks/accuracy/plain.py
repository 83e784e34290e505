"""The baseline: one plain prompt, with no schema, example or repair."""

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from openai import OpenAI

from benchmarks.accuracy.bfcl import Call, Question, lines

_PROMPT = (
    'Reply with only a JSON array of the tool calls needed: [{"name": ..., "arguments": {...}}]. '
    "Reply [] if no tool fits.\nTools: "
)
_MOST_TOKENS = 400


def ask(questions: list[Question], journal: Path, at_once: int) -> None:
    """Add to the journal the reply to each question that it lacks."""
    journal.touch()
    done = {record["name"] for record in lines(journal)}
    client = OpenAI(api_key=os.environ.get("OPENAI_API_KEY", "none"), timeout=1800)

    def answer(question: Question) -> None:
        start = time.monotonic()
        system = {"role": "system", "content": _PROMPT + json.dumps(question.functions)}
        reply = client.chat.completions.create(
            model=os.environ["PENTABUS_MODEL"],
            messages=[system, *question.messages],
            temperature=0,
            max_tokens=_MOST_TOKENS,
        )
        record = {
            "name": question.id,
            "text": reply.choices[0].message.content or "",
            "prompt_tokens": reply.usage.prompt_tokens,
            "completion_tokens": reply.usage.completion_tokens,
            "seconds": time.monotonic() - start,
        }
        with journal.open("a", encoding="utf-8") as file:
            file.write(json.dumps(record) + "\n")

    with ThreadPoolExecutor(at_once) as threads:
        list(threads.map(answer, [question for question in questions if question.id not in done]))


def calls_in(text: str) -> list[Call] | None:
    """Read a reply from its first `[` to its last `]`. None if that is no list of calls."""
    try:
        listed = json.loads(text[text.index("[") : text.rindex("]") + 1])
        return [(call["name"], {**call["arguments"]}) for call in listed]
    except (ValueError, TypeError, KeyError):
        return None
