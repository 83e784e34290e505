"""Send a call with a side effect back to the model if it looks mistaken. The checks use no model.

A small model's made-up id is never let through, nor is its change to something that the goal
leaves alone. The other objections can be wrong, so each is raised once, and the model may insist.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import chain

from pentabus.agents.planner.checks.evidence import UNSEEN, evidence, unseen_number
from pentabus.agents.planner.checks.objections import LOOK_UP, first_new, send_back
from pentabus.agents.planner.checks.picked_items import failing_items
from pentabus.agents.planner.checks.record_faults import (
    ID_ARGUMENT,
    second_picks,
    wrong_days,
    wrong_picks,
)
from pentabus.agents.planner.parsing.steps import WRITERS
from pentabus.agents.planner.state import PlannerState
from pentabus.agents.text import intent
from pentabus.shared.messages import Expand, Failed
from pentabus.shared.plan import Node
from pentabus.shared.values import Json, dump

_ADDRESS = re.compile(r"[\w.+-]{1,64}@[\w-]{1,64}(\.[\w-]{1,64})+")
_ADDRESS_ARGUMENT = re.compile(r"(\w{1,40}_)?e?mail(_address)?")
_RECIPIENTS = frozenset({"to", "cc", "bcc", "recipient"})
_PLACEHOLDER = re.compile(r"(?<!\$)\{\{ ?[\w.]{1,40} ?\}\}|\$\{[a-z][\w.]{0,40}\}")
_QUERY_IT = "Work it out with a query."


def to_calls(state: PlannerState, nodes: Sequence[Node]) -> Expand | Failed | None:
    """Send back a call that is probably a mistake."""
    if short := next(_short_of_threshold(state, nodes), None):
        times = sum(turn.objection == short for turn in state.turns)
        if times > 1 or state.is_last_step:
            return Failed(f"the model insists on a wrong item. {short}", cause="escalated")
        return send_back(state, short)
    for node in nodes:
        if not node.action or state.catalog[node.action].read_only:
            continue
        mistakes = chain(
            _placeholders(state, node), _one_word_edits(state, node), wrong_picks(state, node)
        )
        if objection := first_new(state, mistakes):
            return objection
        mistakes = chain(
            _unasked_writes(state, node),
            _other_changes(state, node),
            _made_up_figures(state, node),
            _guesses(state, node),
            _repeated_effects(state, node),
            wrong_days(state, node),
            second_picks(state, node),
        )
        if objection := first_new(state, mistakes):
            state.memo.barred = [node.action]
            state.memo.must_call = any(_made_up_figures(state, node))
            return objection
        unseen = (value for _, value in _identifiers(state, node) if not _is_seen(state, value))
        if not state.is_large_model and (guess := next(unseen, None)):
            fault = f"{node.action} was not called: the model insists on {guess}, which it made up"
            return Failed(fault, cause="escalated")
        if any(_other_changes(state, node)):
            fault = f"the model insists on {node.action}, which the goal does not ask for"
            return Failed(fault, cause="escalated")
        if (day := next(wrong_days(state, node), None)) and intent.has_one_order(state.goal):
            return Failed(f"the model insists on a wrong day. {day}", cause="escalated")
    return None


def makes_up_figures_again(state: PlannerState, text: str) -> bool:
    """Say whether a file's text has a made-up figure, although one has been sent back before."""
    warned = any(turn.objection.endswith(_QUERY_IT) for turn in state.turns)
    return warned and bool(_made_up_figure(state, text))


def _short_of_threshold(state: PlannerState, nodes: Sequence[Node]) -> Iterator[str]:
    """Find a change to an item whose number, as looked up, does not meet the goal's threshold."""
    failing = failing_items(state)
    changes = (node for node in nodes if node.action and not state.catalog[node.action].read_only)
    if any(str(value) in failing for node in changes for value in node.input.values()):
        yield (
            f"Your calls were not made: {'; '.join(failing.values())}. "
            f"Leave {', '.join(failing)} alone."
        )


def _other_changes(state: PlannerState, node: Node) -> Iterator[str]:
    """Find a small model removing a thing, when the goal is to add or to alter one."""
    tool, text = node.action or "", state.request_with_instructions
    if not (state.is_large_model or state.catalog[tool].built_in) and intent.keeps(text, tool):
        yield (
            f"{tool} was not called: the goal does not ask for that. "
            'If no tool does what it asks, use "impossible".'
        )


def _unasked_writes(state: PlannerState, node: Node) -> Iterator[str]:
    """Find a write to a file, when the goal is only a question."""
    text = state.request_with_instructions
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
        yield f"write_file was not called: {number} {UNSEEN} {_QUERY_IT}"


def _made_up_figure(state: PlannerState, text: str) -> str | None:
    if "${{" in text or not any(call.tool == "query" for call in state.calls):
        return None
    cells = re.sub(r",(?=\d)", ", ", text)
    return unseen_number(state, cells) and unseen_number(state, text)


def _placeholders(state: PlannerState, node: Node) -> Iterator[str]:
    for found in _PLACEHOLDER.findall(dump(node.input)):
        if found not in evidence(state):
            yield f"{node.action} was not called: {found} is not filled in. Write the real text."


def _guesses(state: PlannerState, node: Node) -> Iterator[str]:
    """Find an address or an id that the model was never shown, or a name in its place."""
    for name, value in _identifiers(state, node):
        if _takes_address(node, name) and "@" not in value:
            yield f"{node.action} was not called: {value} is no email address. {LOOK_UP}"
        elif " " in value.strip():
            yield f"{node.action} was not called: {value} is a name, not its {name}. {LOOK_UP}"
        elif not _is_seen(state, value):
            yield (
                f"{node.action} was not called: {value} is a guess, found neither in the goal "
                f"nor in a result. {LOOK_UP}"
            )


def _identifiers(state: PlannerState, node: Node) -> Iterator[tuple[str, str]]:
    """Yield a call's addresses and ids with their names, if a tool could look them up."""
    if not any(tool.read_only and not tool.built_in for tool in state.catalog.values()):
        return
    # A tool such as update(field, value) is told in one argument what the other is.
    field = next((v for v in node.input.values() if _ADDRESS_ARGUMENT.fullmatch(str(v))), None)
    for name, value in node.input.items():
        name = field if field and name.endswith("value") else name
        named = _takes_address(node, name) or ID_ARGUMENT.fullmatch(name)
        if isinstance(value, str) and "${{" not in value and (named or _ADDRESS.fullmatch(value)):
            yield name, value


def _takes_address(node: Node, argument: str) -> bool:
    is_mailed_to = argument in _RECIPIENTS and "email" in (node.action or "").lower()
    return bool(_ADDRESS_ARGUMENT.fullmatch(argument)) or is_mailed_to


def _is_seen(state: PlannerState, value: str) -> bool:
    return value.casefold() in evidence(state).casefold()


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
