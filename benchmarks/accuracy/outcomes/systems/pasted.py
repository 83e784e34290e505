"""The baseline: one call with no tools, and the files pasted in."""

import csv
import io
import re
from itertools import accumulate
from pathlib import Path

from openai import OpenAI
from python_calamine import CalamineWorkbook

from benchmarks.accuracy.outcomes.judge import Ending
from benchmarks.accuracy.outcomes.task import Task

_CONTEXT_TOKENS = 8192
_SPARE_TOKENS = 300  # for the chat template, and the lines around each file
# The server's tokenizer is not at hand. This errs high: small models split every digit.
_TOKEN = re.compile(r"[A-Za-z]{1,4}|[^ ]")


def run(task: Task) -> Ending:
    paths = sorted(path for path in task.folder.rglob("*") if path.is_file())
    named = [path for path in paths if path.name in task.goal]
    texts = {str(path.relative_to(task.folder)): _text(path) for path in named or paths}
    room = _CONTEXT_TOKENS - task.caps.tokens - _SPARE_TOKENS - _tokens(task.goal)
    parts: list[str] = []
    for name in sorted(texts, key=lambda name: len(texts[name])):  # a small file leaves its share
        shown = _cut(texts[name], room // (len(texts) - len(parts)))
        room -= _tokens(shown)
        parts.append(f"File {name}:\n{shown}")
    reply = OpenAI(base_url=task.url, api_key="none").chat.completions.create(
        model=task.model,
        messages=[{"role": "user", "content": "\n\n".join([*parts, task.goal])}],
        temperature=0,
    )
    return Ending("done", reply.choices[0].message.content)


def _text(path: Path) -> str:
    if path.suffix != ".xlsx":
        return path.read_text("utf-8-sig")
    text = io.StringIO()
    rows = CalamineWorkbook.from_path(path).get_sheet_by_index(0).to_python()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


def _cut(text: str, room: int) -> str:
    lines = text.splitlines(keepends=True)
    kept = sum(used <= room for used in accumulate(map(_tokens, lines)))
    if kept == len(lines):
        return text
    return "".join(lines[:kept]) + f"[cut to fit: these are the first {kept} of {len(lines)} lines]"


def _tokens(text: str) -> int:
    return len(_TOKEN.findall(text))
