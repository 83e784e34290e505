"""When all that is left is to write one short file, ask a small model for just that file.

Asked for a call in JSON, such a model leaves placeholders, drops lines and garbles line breaks. It
writes a code block well. The block becomes a call of `write_file` or `edit_file` like any other.
"""

import csv
import io
import re
from contextlib import suppress
from dataclasses import dataclass

from pentabus.agents.models.text import Message, clip, prompt_file
from pentabus.agents.planner.checks.effects import makes_up_figures_again
from pentabus.agents.planner.checks.queries import doubt
from pentabus.agents.planner.parsing.decision import Decision, find_decision
from pentabus.agents.planner.state import PlannerState
from pentabus.agents.planner.turns import Observation
from pentabus.agents.text import intent
from pentabus.agents.text.words import words
from pentabus.shared.catalog import Catalog
from pentabus.shared.errors import InputError
from pentabus.shared.values import Json, dump, load

_LONGEST = 1500  # characters that a model is asked to type out
_FAULT_TOKENS = 200
_FILE_TOOLS = {"write_file", "edit_file", "append_file", "query"}
_TABLE = re.compile(r"(?i)\.[ct]sv$")
_COLUMNS = r"\b(?:headers?|headings?|columns?)\b"
_LISTED = re.compile(
    rf"(?i){_COLUMNS}[,:]? (?:are |named |called )?((?:\w+, ?)*\w+,? and \w+|(?:\w+, ?)+\w+)"
)
_BLOCK = re.compile(r"(?s)```[^\n`]*\n(.*?)\n?```[^`]*\Z")


@dataclass(slots=True)
class LastFile:
    state: PlannerState
    path: str
    before: str | None  # its text, if it exists
    queries: list[Observation]  # those that it is written from
    report: str | None = None  # what to tell the user, once the model's reply has given the file

    @property
    def is_table(self) -> bool:
        """Its rows are those of the last query. The model gives only the header."""
        return bool(self.queries) and self.before is None and bool(_TABLE.search(self.path))

    def messages(self) -> list[Message]:
        state = self.state
        texts = [(f"{f.path} now holds", f.text) for f in state.findings.files if f.text]
        for query in self.queries[-1:] if self.is_table else self.queries:
            rows = query.output["rows"][: 2 if self.is_table else None]
            texts.append(("The query for this goal returned", _csv(query.output["columns"], rows)))
        shown = "\n\n".join(f"{title}:\n```\n{text.rstrip()}\n```" for title, text in texts)
        fault = state.request.get("feedback") or "".join(t.objection for t in state.turns[-1:])
        order = f"Give the whole {'updated ' * bool(self.before)}{self.path}."
        if self.is_table:
            order = (
                f"Give only the header line of {self.path}, with the names that the goal asks for."
            )
        parts = state.task(files=shown), clip(fault, _FAULT_TOKENS), order
        system = "\n\n".join([prompt_file("file.md"), *state.instructions()])
        user = "\n\n".join(filter(None, parts))
        return [{"role": "system", "content": system}, {"role": "user", "content": user}]

    def decision(self, reply: str) -> Decision:
        """Read the file from a reply. A plan is still a plan, in a code block or not."""
        self.report = None
        is_json = self.path.lower().endswith(".json") and reply.lstrip().startswith(("{", "["))
        bare = is_json or (self.is_table and "{" not in reply)
        text = block[1] if (block := _BLOCK.search(reply)) else reply.strip() if bare else None
        with suppress(InputError):
            plan = find_decision(reply)
            named = (c.get("action") or c.get("name") for c in plan.calls if isinstance(c, dict))
            is_plan = not plan.calls or any(str(name) in self.state.catalog for name in named)
            if is_plan or text is None:
                return plan
        if text is None:
            raise InputError(f"it must be the whole of {self.path}, in one code block")
        self.report = f"Wrote {self.path}."
        if self.is_table:
            call = self._table_call(text)
        elif self.queries and self.before is None and makes_up_figures_again(self.state, text):
            call = self._results_call()
            self.report += " It has only the tables, since the model's text had made-up figures."
        else:
            call = self._text_call(text)
        return Decision([call], goes_on=True)

    def _check(self, text: str) -> None:
        if self.path.lower().endswith(".json"):
            try:
                load(text)
            except ValueError as error:
                raise InputError(f"{self.path} would not be valid JSON: {error}") from None
        if self.before and intent.keeps_everything(self.state.goal):
            kept = set(re.findall(r"\w+", text))
            if lost := [word for word in re.findall(r"\w+", self.before) if word not in kept]:
                raise InputError(f"it leaves out {', '.join(lost[:5])}; keep all the rest")

    def _table_call(self, text: str) -> Json:
        query, line = self.queries[-1], text.strip().partition("\n")[0].replace("${{", "$${{")
        header = [name.strip() for name in next(csv.reader([line.replace("\t", ",")]), [])]
        if len(header) != (count := len(query.output["columns"])):
            raise InputError(f"the header must have {count} names, with commas between them")
        header = _as_named(header, self.state.goal)
        content = {"columns": header, "rows": f"${{{{ {query.id}.rows }}}}"}
        return {"name": "write_file", "arguments": {"path": self.path, "content": content}}

    def _results_call(self) -> Json:
        results = [f"${{{{ {query.id} }}}}" for query in self.queries]
        content = results[-1] if ".json" in self.path.lower() else "".join(results)
        return {"name": "write_file", "arguments": {"path": self.path, "content": content}}

    def _text_call(self, text: str) -> Json:
        """An edit keeps the file's line endings, and fails if it has changed since the look."""
        self._check(text)
        arguments, tool = {"path": self.path, "content": f"{text}\n"}, "write_file"
        if (old := (self.before or "").rstrip("\n")) and "edit_file" in self.state.catalog:
            arguments, tool = {"path": self.path, "old": old, "new": text.rstrip("\n")}, "edit_file"
        literal = {name: value.replace("${{", "$${{") for name, value in arguments.items()}
        return {"name": tool, "arguments": literal}


def last_file(state: PlannerState, offered: Catalog) -> LastFile | None:
    if state.is_large_model or not _only_writing_is_left(state, offered):
        return None
    missing, texts = state.findings.missing, [f for f in state.findings.files if not f.tables]
    named = [file for file in texts if file.named]
    queries = [call for call in state.calls if call.tool == "query" and not call.error]
    if len(missing) == 1:
        file = LastFile(state, missing[0], None, queries)
    elif len(named) == 1 and not missing and intent.changes(state.goal, False):
        file = LastFile(state, named[0].path, named[0].text, queries)
    else:
        return None
    size = sum(text.characters for text in texts)
    size += 0 if file.is_table else len(dump([query.output for query in queries]))
    is_shown = all(text.text is not None and "```" not in text.text for text in texts)
    is_whole = not any("cut" in query.output for query in queries)
    return file if size <= _LONGEST and is_shown and is_whole else None


def _only_writing_is_left(state: PlannerState, offered: Catalog) -> bool:
    if state.inputs or state.earlier or state.memo.must_call or state.memo.barred:
        return False
    tables, asked = (file for file in state.findings.files if file.tables), set(words(state.goal))
    needs_query = any(file.named or asked & file.table_words() for file in tables)
    if needs_query and (all(call.error for call in state.calls) or doubt(state)):
        return False
    built_in = all(tool.built_in for tool in offered.values()) and "write_file" in state.catalog
    only_files = offered.keys() - {"query"} and offered.keys() <= _FILE_TOOLS
    return bool(built_in and only_files) and not state.has_changed_anything


def _as_named(header: list[str], goal: str) -> list[str]:
    """Keep to the names that a goal lists. A model tends to copy its query's aliases."""
    if listed := _LISTED.search(goal):
        names = re.split(r", and |, ?| and ", listed[1])
        if len(names) == len(header) and all(map(_is_alike, names, header)):
            return names
    if not re.search(rf"(?i){_COLUMNS}", goal):
        return header
    spelt = {word.casefold(): word for word in re.findall(r"\w+", goal)}
    return [spelt.get(name.casefold(), name) for name in header]


def _is_alike(name: str, other: str) -> bool:
    return not set(words(name)).isdisjoint(words(other))


def _csv(header: list[str], rows: list[list[Json]]) -> str:
    out = io.StringIO()
    csv.writer(out, lineterminator="\n").writerows([header, *rows])
    return out.getvalue()
