"""Send a reply back to the model if it looks made up. The checks use no model.

A reply is never let through if its file is unread or still to be written, or if it claims a change
that no call made. The other objections can be wrong, so each is raised once, and the model may
insist.
"""

import re
from collections.abc import Iterator, Sequence

from pentabus.agents.models.text import as_text, clip
from pentabus.agents.planner.checks.evidence import UNSEEN, latest_numbers, unseen_number
from pentabus.agents.planner.checks.objections import first_new, postponed, send_back
from pentabus.agents.planner.checks.picked_items import items_left
from pentabus.agents.planner.ordered_change import is_due
from pentabus.agents.planner.parsing.steps import WRITERS
from pentabus.agents.planner.state import PlannerState
from pentabus.agents.text import intent
from pentabus.agents.text.words import words
from pentabus.shared.messages import Expand, Failed
from pentabus.shared.values import Json, dump

NO_CHANGE_YET = "Nothing has been changed yet. Make the call that does what the goal asks."
_CLAIM = re.compile(r"\b(?:ha(?:s|ve) been|I have|I) (?:successfully )?(\w+ed)\b")
_CALCULATORS = frozenset({"compute", "query"})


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
    if isinstance(reply, str) and reply.strip() == "<answer>":  # from the prompt's form of a reply
        again = first_new(state, ["Not accepted: write the answer itself."], reply)
        return again or Failed("the model gave no answer", cause="escalated")
    objection = to_unread(state, reply, state.asked_tables)
    if objection := objection or first_new(state, _missing_work(state, reply), reply):
        return objection
    if (missing := state.unwritten) and intent.creates(state.goal, names_a_missing_file=False):
        fault = f"the model did not write {missing[0]}, and replied: {clip(as_text(reply), 60)}"
        return Failed(fault, cause="escalated")
    if verb := _false_claim(state, reply):
        fault = f"the model says that it has {verb} something, and no call has changed anything"
        return Failed(fault, cause="escalated")
    if state.calls and is_due(state) and not intent.denies(as_text(reply)):
        return _to_undone(state, reply)
    # A model's own arithmetic is often wrong. Make it use a tool, at most twice.
    times_raised = sum(UNSEEN in turn.objection for turn in state.turns)
    looked = state.calls or state.findings.files
    has_tool = not _CALCULATORS.isdisjoint(state.catalog)
    if not (looked and has_tool) or times_raised >= 2 or state.is_last_step:
        return None
    if (number := unseen_number(state, reply)) is None:
        return None
    results = latest_numbers(state)
    if len(results) == 1 and state.calls[-1].tool in _CALCULATORS and not times_raised:
        figure = round(results[0], len(number.partition(".")[2]) or 2)
        return send_back(state, f"Not accepted: {number} {UNSEEN} It was {figure:.15g}.", reply)
    state.memo.must_call = True
    return send_back(state, f"Not accepted: {number} {UNSEEN} Work it out with a call.", reply)


def _to_undone(state: PlannerState, reply: Json) -> Expand | Failed:
    if objection := first_new(state, [f"Your reply was not accepted. {NO_CHANGE_YET}"]):
        state.memo.must_call = True
        return objection
    fault = f"the model changed nothing, and replied: {clip(as_text(reply), 60)}"
    return Failed(fault, cause="escalated")


def _missing_work(state: PlannerState, reply: Json) -> Iterator[str]:
    if missing := state.unwritten:
        writes = intent.creates(state.goal, names_a_missing_file=True)
        remedy = "Call a tool to write it." if writes else 'If the goal needs it, use "impossible".'
        yield f"Your reply was not accepted, because {missing[0]} does not exist. {remedy}"
    elif not state.has_changed_anything and _asks_for_change(state):
        yield "Your reply was not accepted, because no call has changed the file. Call a tool."
    if left := items_left(state):
        yield f"Your reply was not accepted. {left}"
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


def _false_claim(state: PlannerState, reply: Json) -> str | None:
    """Find a claim to have made the change that the goal orders, when nothing has changed."""
    can_change = any(not (tool.built_in or tool.read_only) for tool in state.catalog.values())
    if not can_change or state.has_changed_anything or state.earlier:
        return None
    ordered, text = set(words(" ".join(intent.orders(state.goal)))), as_text(reply)
    claims = () if intent.denies(text) else _CLAIM.findall(text)
    return next((verb for verb in claims if ordered.intersection(words(verb))), None)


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


def _is_question(reply: Json) -> bool:
    """A reply that is a single question to the user makes no claim to check."""
    return isinstance(reply, str) and bool(re.fullmatch(r"([^.!\n]|\.\w)*[?？]", reply.strip()))
