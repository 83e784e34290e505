"""Send back a reply or a call that rests on nothing the agent has seen. No model is asked.

A reply about a file that nothing read is never let through. The other objections can be mistaken,
so each is raised once, and the model may insist.
"""

import re
from collections.abc import Iterator, Sequence

from pentabus.agents.planner.situation import Situation
from pentabus.agents.planner.turns import Turn
from pentabus.agents.words import words
from pentabus.shared.messages import Expand, Failed
from pentabus.shared.plan import Node
from pentabus.shared.values import Json, dump

_NUMBER = re.compile(r"\d+(?:,\d{3}\b)*(?:\.\d+)?")
_LIST_MARK = re.compile(r"(?m)^\s*\d+[.)] ")
_ADDRESS = re.compile(r"[\w.+-]{1,64}@[\w-]{1,64}(\.[\w-]{1,64})+")
_ID_ARGUMENT = re.compile(r"(.*_)?id|.*[a-z]Id")
_LONGEST_SEARCHED = 1_000_000  # characters of results in which a number is looked for


def to_unread(situation: Situation, reply: Json) -> Expand | Failed | None:
    """Refuse a reply about a file that the model has seen only the start of."""
    if situation.calls_made or not (unread := situation.files.unread) or _is_question(reply):
        return None
    fault = f"no call has read {unread[0]}, so the reply is a guess"
    if situation.is_last_step or any(fault in turn.objection for turn in situation.turns):
        return Failed(f"the model gave no answer from the file: {fault}", cause="escalated")
    return send_back(situation, f"Not accepted: {fault}. Call a tool first.", reply)


def to_reply(situation: Situation, reply: Json) -> Expand | Failed | None:
    """Send a reply back if it looks made up, or if work that the goal asks for is not done."""
    if _is_question(reply):
        return None
    return to_unread(situation, reply) or _first_new(situation, _doubts(situation, reply), reply)


def to_calls(situation: Situation, nodes: Sequence[Node]) -> Expand | None:
    """Send back a call with an effect whose address or id is a guess that a tool could settle."""
    catalog = situation.catalog
    if not any(tool.read_only and not tool.built_in for tool in catalog.values()):
        return None
    for node in nodes:
        if node.action and not catalog[node.action].read_only:
            guesses = (
                f"{node.action} was not called: {value} is a guess, found neither in the goal "
                "nor in a result. Look it up first."
                for value in _identifiers(node.input)
                if value.casefold() not in _evidence(situation).casefold()
            )
            if objection := _first_new(situation, guesses):
                situation.memo.barred = [node.action]
                return objection
    return None


def send_back(situation: Situation, objection: str, reply: Json = "") -> Expand:
    """End the turn with no call. The next one gets to read why."""
    attempt = situation.attempt
    if reply != "":
        attempt.emit("text.delta", "", {"restart": True})
    attempt.emit("node.progress", objection)
    text = reply if isinstance(reply, str) else dump(reply)
    situation.memo.turn = Turn(text=text, objection=objection)
    return Expand(again=True)


def _first_new(situation: Situation, objections: Iterator[str], reply: Json = "") -> Expand | None:
    raised = {turn.objection for turn in situation.turns}
    fresh = next((text for text in objections if text not in raised), None)
    return send_back(situation, fresh, reply) if fresh and not situation.is_last_step else None


def _doubts(situation: Situation, reply: Json) -> Iterator[str]:
    calls = [call for turn in situation.turns for call in turn.calls]
    done = [call for call in calls if not call.error]
    changed = any((tool := situation.catalog.get(c.tool)) and not tool.read_only for c in done)
    if (missing := situation.findings.missing) and not changed:
        yield (
            f"Your reply was not accepted, because {missing[0]} does not exist. If the goal is to "
            'write it, call a tool. If the goal needs what it holds, use "cannot".'
        )
    if not done and _concerns_tools(situation):
        yield (
            "Your reply was not accepted, because no call has looked anything up or done "
            'anything. Call a tool, or use "cannot".'
        )
    if (calls or situation.findings.files) and _has_new_number(situation, reply):
        yield (
            "Your reply was not accepted, because it has a number that no call returned. "
            "Work the number out with a call, or reply with what the results say."
        )


def _concerns_tools(situation: Situation) -> bool:
    """Say whether the goal shares a word with one of the user's own tools, or with a file."""
    findings = situation.findings
    names = [f"{t.name} {t.description}" for t in situation.catalog.values() if not t.built_in]
    names += [file.path for file in findings.files if not file.named] + findings.listed
    names += [c["title"] for f in findings.files for table in f.tables for c in table["columns"]]
    return not set(words(situation.goal)).isdisjoint(words(" ".join(names)))


def _has_new_number(situation: Situation, reply: Json) -> bool:
    """A number counts as seen if it is one of the evidence, rounded or as a percentage."""
    text = _LIST_MARK.sub("", reply if isinstance(reply, str) else dump(reply))
    if not (stated := _NUMBER.findall(text)):
        return False
    evidence = _evidence(situation)[:_LONGEST_SEARCHED]
    found = {*_NUMBER.findall(evidence), *re.findall(r"\d+(?:\.\d+)?", evidence)}
    seen = {float(number.replace(",", "")) * scale for number in found for scale in (1, 100)}
    for number in set(stated) - found:
        value, places = float(number.replace(",", "")), len(number.partition(".")[2])
        if not any(abs(value - other) <= 0.51 * 10**-places for other in seen):
            return True
    return False


def _evidence(situation: Situation) -> str:
    """All that the agent was told, and all that its calls returned."""
    results = [call.result for turn in situation.turns for call in turn.calls if not call.error]
    said = [f"{turn.user} {turn.text}" for turn in situation.earlier]
    given = [*situation.instructions(), situation.task(), dump(situation.inputs)]
    return "\n".join([*given, *said, *results])


def _identifiers(arguments: dict[str, Json]) -> Iterator[str]:
    for name, value in arguments.items():
        plain = isinstance(value, str) and "${{" not in value
        if plain and (_ADDRESS.fullmatch(value) or _ID_ARGUMENT.fullmatch(name)):
            yield value


def _is_question(reply: Json) -> bool:
    """One sentence that asks the user something claims nothing."""
    return isinstance(reply, str) and bool(re.fullmatch(r"([^.!\n]|\.\w)*[?？]", reply.strip()))
