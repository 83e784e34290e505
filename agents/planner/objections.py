"""Send a reply or a call back to the model if it looks made up. The checks use no model.

A reply is never let through if its file is unread or still to be written, nor is a small model's
made-up id. The other objections can be mistaken, so each is raised once, and the model may insist.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, permutations

from pentabus.agents.models.text import as_text, clip
from pentabus.agents.planner.parsing.steps import WRITERS
from pentabus.agents.planner.state import PlannerState
from pentabus.agents.planner.turns import Turn
from pentabus.agents.prompts.history import last_column_total
from pentabus.agents.text import intent
from pentabus.agents.text.words import words
from pentabus.shared.messages import Expand, Failed
from pentabus.shared.plan import Node
from pentabus.shared.values import Json, dump

_NUMBER = re.compile(r"\d+(?:,\d{3}\b)*(?:\.\d+)?")
_LIST_MARK = re.compile(r"(?m)^\s*\d+[.)] ")
_ADDRESS = re.compile(r"[\w.+-]{1,64}@[\w-]{1,64}(\.[\w-]{1,64})+")
_ADDRESS_ARGUMENT = re.compile(r"(.*_)?e?mail(_address)?")
_ID_ARGUMENT = re.compile(r"(.*_)?id|.*[a-z]Id")
_PLACEHOLDER = re.compile(r"(?<!\$)\{\{ ?[\w.]{1,40} ?\}\}|\$\{[a-z][\w.]{0,40}\}")
_CLAIM = re.compile(r"\b(?:ha(?:s|ve) been|I have|I) (?:successfully )?(\w+ed)\b")
_UNSEEN = "is in no result."
_LOOK_UP = "Look it up first."
_QUERY_IT = "Work it out with a query."
_CALCULATORS = frozenset({"compute", "query"})
_LONGEST_SEARCHED = 1_000_000  # characters of results in which a number is looked for


def to_unread(
    state: PlannerState, reply: Json, implied: Sequence[str] = ()
) -> Expand | Failed | None:
    """Refuse a reply about a named or `implied` file that the model has seen only the start of."""
    named = {file.path for file in state.findings.files if file.named}
    unread = state.files.unread + [path for path in implied if path not in named]
    if state.calls or not unread or _is_question(reply):
        return None
    fault = f"no call has read {unread[0]}, so the reply is a guess"
    if state.is_last_step or any(fault in turn.objection for turn in state.turns):
        return Failed(f"the model gave no answer from the file: {fault}", cause="escalated")
    return send_back(state, f"Not accepted: {fault}. Call a tool first.", reply)


def to_reply(state: PlannerState, reply: Json) -> Expand | Failed | None:
    """Send a reply back if it looks made up, or if work that the goal asks for is not done."""
    if _is_question(reply):
        return None
    objection = to_unread(state, reply, state.asked_tables)
    if objection := objection or first_new(state, _missing_work(state, reply), reply):
        return objection
    if (missing := state.unwritten) and intent.creates(state.goal, names_a_missing_file=False):
        fault = f"the model did not write {missing[0]}, and replied: {clip(as_text(reply), 60)}"
        return Failed(fault, cause="escalated")
    # A model's own arithmetic is often wrong. Make it use a tool, at most twice.
    times_raised = sum(_UNSEEN in turn.objection for turn in state.turns)
    looked = state.calls or state.findings.files
    has_tool = not _CALCULATORS.isdisjoint(state.catalog)
    if not (looked and has_tool) or times_raised >= 2 or state.is_last_step:
        return None
    if (number := _unseen_number(state, reply)) is None:
        return None
    results = _latest_numbers(state)
    if len(results) == 1 and state.calls[-1].tool in _CALCULATORS and not times_raised:
        figure = round(results[0], len(number.partition(".")[2]) or 2)
        return send_back(state, f"Not accepted: {number} {_UNSEEN} It was {figure:.15g}.", reply)
    state.memo.must_call = True
    return send_back(state, f"Not accepted: {number} {_UNSEEN} Work it out with a call.", reply)


def to_calls(state: PlannerState, nodes: Sequence[Node]) -> Expand | Failed | None:
    """Send back a call that is probably a mistake."""
    for node in nodes:
        if not node.action or state.catalog[node.action].read_only:
            continue
        mistakes = chain(_placeholders(state, node), _one_word_edits(state, node))
        if objection := first_new(state, mistakes):
            return objection
        mistakes = chain(
            _unasked_writes(state, node),
            _made_up_figures(state, node),
            _guesses(state, node),
            _repeated_effects(state, node),
        )
        if objection := first_new(state, mistakes):
            state.memo.barred = [node.action]
            state.memo.must_call = any(_made_up_figures(state, node))
            return objection
        unseen = (value for _, value in _identifiers(state, node) if not _is_seen(state, value))
        if not state.is_large_model and (guess := next(unseen, None)):
            fault = f"{node.action} was not called: the model insists on {guess}, which it made up"
            return Failed(fault, cause="escalated")
    return None


def _unasked_writes(state: PlannerState, node: Node) -> Iterator[str]:
    """Find a write to a file, when the goal is only a question."""
    text = "\n".join([*state.instructions(), state.request_text])
    asks = intent.creates(text, bool(state.findings.missing)) or intent.changes(text, False)
    if node.action in WRITERS and not asks and intent.is_question(state.goal):
        yield f"{node.action} was not called: the goal is a question, and asks for no file."


def _one_word_edits(state: PlannerState, node: Node) -> Iterator[str]:
    """Find an edit of one word in a line, which often leaves the old value in place."""
    old, path = str(node.input.get("old")), node.input.get("path")
    if node.action == "edit_file" and old.isidentifier():
        text = state.findings.text_of(path)
        lines = [line.strip() for line in (text or "").splitlines() if old in line]
        if len(lines) == 1 and lines[0] != old:
            yield f"edit_file was not called: `old` must be the whole line, {lines[0]}"


def _made_up_figures(state: PlannerState, node: Node) -> Iterator[str]:
    """Find a number in a file that is written from queries, and that none of them gave."""
    content = node.input.get("content") if node.action == "write_file" else None
    if isinstance(content, str) and (number := _made_up_figure(state, content)):
        yield f"write_file was not called: {number} {_UNSEEN} {_QUERY_IT}"


def _made_up_figure(state: PlannerState, text: str) -> str | None:
    if "${{" in text or not any(call.tool == "query" for call in state.calls):
        return None
    cells = re.sub(r",(?=\d)", ", ", text)
    return _unseen_number(state, cells) and _unseen_number(state, text)


def makes_up_figures_again(state: PlannerState, text: str) -> bool:
    """Say whether a file's text has a made-up figure, although one has been sent back before."""
    warned = any(turn.objection.endswith(_QUERY_IT) for turn in state.turns)
    return warned and bool(_made_up_figure(state, text))


def _placeholders(state: PlannerState, node: Node) -> Iterator[str]:
    for found in _PLACEHOLDER.findall(dump(node.input)):
        if found not in _evidence(state):
            yield f"{node.action} was not called: {found} is not filled in. Write the real text."


def _guesses(state: PlannerState, node: Node) -> Iterator[str]:
    """Find an address or an id that the model was never shown, or a name in its place."""
    for name, value in _identifiers(state, node):
        if _ADDRESS_ARGUMENT.fullmatch(name) and "@" not in value:
            yield f"{node.action} was not called: {value} is no email address. {_LOOK_UP}"
        elif " " in value.strip():
            yield f"{node.action} was not called: {value} is a name, not its {name}. {_LOOK_UP}"
        elif not _is_seen(state, value):
            yield (
                f"{node.action} was not called: {value} is a guess, found neither in the goal "
                f"nor in a result. {_LOOK_UP}"
            )


def _identifiers(state: PlannerState, node: Node) -> Iterator[tuple[str, str]]:
    """Yield a call's addresses and ids with their names, if a tool could look them up."""
    if not any(tool.read_only and not tool.built_in for tool in state.catalog.values()):
        return
    for name, value in node.input.items():
        named = _ADDRESS_ARGUMENT.fullmatch(name) or _ID_ARGUMENT.fullmatch(name)
        if isinstance(value, str) and "${{" not in value and (named or _ADDRESS.fullmatch(value)):
            yield name, value


def _is_seen(state: PlannerState, value: str) -> bool:
    return value.casefold() in _evidence(state).casefold()


def _repeated_effects(state: PlannerState, node: Node) -> Iterator[str]:
    """Find an earlier call that differs only in its numbers, as a second refund of one order."""

    def target(arguments: dict[str, Json]) -> dict[str, Json]:
        return {k: v for k, v in arguments.items() if type(v) not in (int, float)}

    if state.catalog[node.action or ""].idempotent or not (same := target(node.input)):
        return
    for call in state.calls:
        alike = not call.error and call.tool == node.action and target(call.arguments) == same
        if alike and call.arguments != node.input:
            yield f"{call.tool} was not called again: it has been done for {dump(same)}."


def postponed(state: PlannerState) -> list[str]:
    """Return the tools that were held back until a look-up, and have not been called since."""
    waiting: dict[str, None] = {}
    for turn in state.turns:
        if turn.objection.endswith(_LOOK_UP):
            waiting[turn.objection.split()[0]] = None
        if any(not state.catalog[c.tool].read_only for c in turn.calls if c.tool in state.catalog):
            waiting.clear()  # it has made this change, or chosen another
    return list(waiting)


def send_back(state: PlannerState, objection: str, reply: Json = "") -> Expand:
    """End the turn without a call. The next turn's prompt shows the objection."""
    attempt = state.attempt
    if reply != "":
        attempt.emit("text.delta", "", {"restart": True})
    attempt.emit("node.progress", objection)
    state.memo.turn = Turn(text=as_text(reply), objection=objection)
    return Expand(again=True)


def first_new(state: PlannerState, objections: Iterator[str], reply: Json = "") -> Expand | None:
    raised = {turn.objection for turn in state.turns}
    fresh = next((text for text in objections if text not in raised), None)
    return send_back(state, fresh, reply) if fresh and not state.is_last_step else None


def _missing_work(state: PlannerState, reply: Json) -> Iterator[str]:
    if missing := state.unwritten:
        writes = intent.creates(state.goal, names_a_missing_file=True)
        remedy = "Call a tool to write it." if writes else 'If the goal needs it, use "impossible".'
        yield f"Your reply was not accepted, because {missing[0]} does not exist. {remedy}"
    elif not state.has_changed_anything and _asks_for_change(state):
        yield "Your reply was not accepted, because no call has changed the file. Call a tool."
    claimed = {word for verb in _CLAIM.findall(dump(reply)) for word in words(verb)}
    waiting, text = postponed(state), as_text(reply)
    for name, tool in state.catalog.items():
        acts = not (tool.built_in or tool.read_only or state.has_changed_anything or state.earlier)
        implied = claimed.intersection(words(name)[:1]) or name in waiting
        if acts and (implied or text.startswith((f"{name}(", f"{name} {{"))):
            yield f"Your reply was not accepted, because {name} has not been called."
    recalled = any(turn.calls for turn in state.earlier)
    if all(call.error for call in state.calls) and not recalled and _concerns_tools(state):
        yield (
            "Your reply was not accepted, because no call has looked anything up or done "
            'anything. Call a tool, or use "impossible".'
        )


def _asks_for_change(state: PlannerState) -> bool:
    named = any(file.named for file in state.findings.files)
    has_tool = not WRITERS.isdisjoint(state.catalog)
    return named and has_tool and intent.changes(state.goal, names_a_text_file=False)


def _concerns_tools(state: PlannerState) -> bool:
    """Say whether the goal shares a word with one of the user's own tools, or with a file."""
    findings = state.findings
    if any(file.text is not None for file in findings.files):
        return False  # it has been shown that file
    names = [f"{t.name} {t.description}" for t in state.catalog.values() if not t.built_in]
    names += [file.path for file in findings.files if not file.named] + findings.listed
    names += [c["title"] for table in findings.tables for c in table["columns"]]
    return not set(words(state.goal)).isdisjoint(words(" ".join(names)))


def _unseen_number(state: PlannerState, reply: Json) -> str | None:
    """Return a number that is not in the evidence, even rounded or as a percentage."""
    text = _LIST_MARK.sub("", as_text(reply))
    if not (stated := _NUMBER.findall(text)):
        return None
    evidence = _evidence(state)[:_LONGEST_SEARCHED]
    found = {*_NUMBER.findall(evidence), *re.findall(r"\d+(?:\.\d+)?", evidence)}
    seen = {float(number.replace(",", "")) * scale for number in found for scale in (1, 100)}
    seen.update(_derived_numbers(state))
    for number in (number for number in stated if number not in found):
        value, places = float(number.replace(",", "")), len(number.partition(".")[2])
        if not any(abs(value - other) <= 0.51 * 10**-places for other in seen):
            return str(number)
    return None


def _latest_numbers(state: PlannerState) -> list[float]:
    latest = next((turn.calls for turn in reversed(state.turns) if turn.calls), [])
    outputs = [call.output for call in latest if not call.error]
    text = dump([o.get("rows", o) if isinstance(o, dict) else o for o in outputs])[:1000]
    return [float(number) for number in re.findall(r"(?<![\w.])\d+(?:\.\d+)?", text)]


def _derived_numbers(state: PlannerState) -> Iterator[float]:
    """Yield a query's total, and the sums, differences and ratios of a few latest numbers."""
    yield from (total for call in state.calls if (total := last_column_total(call.output)))
    numbers = _latest_numbers(state)
    for one, other in permutations(numbers if len(numbers) <= 3 else (), 2):
        yield from (one + other, one - other)
        yield from (one / other, 100 * one / other) if other else ()


def _evidence(state: PlannerState) -> str:
    """All that the agent was told, and all that its calls returned."""
    results = [call.result for call in state.calls if not call.error]
    tables = (call.output for call in state.calls if call.tool == "query")
    results += [str(len(t.get("rows", ()))) for t in tables if isinstance(t, dict)]
    said = [f"{turn.user} {turn.text}" for turn in state.earlier]
    said += (f"{dump(c.arguments)} {c.result}" for turn in state.earlier for c in turn.calls)
    given = [*state.instructions(), state.task(), dump(state.inputs)]
    return "\n".join([*given, *said, *results])


def _is_question(reply: Json) -> bool:
    """A reply that is a single question to the user makes no claim to check."""
    return isinstance(reply, str) and bool(re.fullmatch(r"([^.!\n]|\.\w)*[?？]", reply.strip()))
