"""The messages of a planning request.

What changes least comes first, so that a server can cache it: the rules, the tools, the files, the
goal, and last the calls made so far. There are no worked examples, since small models copy them.
"""

from pentabus.agents.models.history import history
from pentabus.agents.models.text import Message, clip, prompt_file, prompt_tokens
from pentabus.agents.planner.compression import fit
from pentabus.agents.planner.dialogue import plain
from pentabus.agents.planner.signatures import signature
from pentabus.agents.planner.situation import Situation
from pentabus.agents.planner.turns import CAUSES
from pentabus.shared.catalog import Catalog

_MOST_PARTS = 50
_GO_ON = "If these calls have done all that the goal asks, reply. If not, make the next call."
_MEND = "Correct that. Do not repeat a call that has returned a result."


def planning_messages(situation: Situation, offered: Catalog) -> list[Message]:
    room, own = situation.room, situation.instructions()
    task = situation.task(referring=True)

    def messages(task: str) -> list[Message]:
        system = "\n\n".join([prompt_file("planner.md"), f"Tools:\n{tools}", *own])
        return [{"role": "system", "content": system}, {"role": "user", "content": task}]

    for brief in (False, True):
        tools = "\n".join(signature(tool, brief) for tool in offered.values())
        if (left := room - prompt_tokens(messages(task))) > room // 4:
            break
    spare = left // 4  # for a repair
    task += _progress(situation, max(left // 2 if situation.earlier else left - spare, 200))
    return messages(_conversation(situation, prompt_tokens(messages(task)) + spare) + task)


def _conversation(situation: Situation, taken: int) -> str:
    """Earlier jobs come as text: as turns of the model's own, they would look like examples."""
    if not situation.earlier:
        return ""
    fitted = fit(situation, situation.earlier, taken, plain)
    lines = [fitted.digest or "The conversation so far:"]
    lines += [f"User: {turn.user}\nYou: {turn.text}" for turn in fitted.turns]
    return "\n".join(lines) + "\n\n"


def _progress(situation: Situation, tokens: int) -> str:
    """What has been done, then what to do about it."""
    request, last = situation.request, situation.turns[-1] if situation.turns else None
    if "feedback" in request:
        tokens //= 2
        advice = f"{CAUSES[request['cause']]}:\n{clip(request['feedback'], tokens)}\n\n{_MEND}"
    elif last and last.objection:
        advice = f"You replied: {clip(last.text, 200)}\n" * bool(last.text) + last.objection
    else:
        advice = _GO_ON * bool(situation.snapshot.planned(situation.owner))
    return "".join(f"\n\n{part}" for part in (_calls(situation, tokens), advice) if part)


def _calls(situation: Situation, tokens: int) -> str:
    snapshot = situation.snapshot
    nodes = [n for n in snapshot.planned(situation.owner).values() if n.state.absence != "dropped"]
    nodes.sort(key=lambda node: node.definition.order)
    unfinished = [node.definition.path for node in nodes if node.state.status != "done"]
    within = tuple(path + sign for path in unfinished for sign in ".[")
    nodes += [  # the calls that a failed for_each or nested plan did make
        node
        for path, node in snapshot.nodes.items()
        if node.state.status == "done"
        and node.state.group is None
        and path.startswith(within)
        and "#" not in path
    ][:_MOST_PARTS]
    return f"Calls made so far:\n{history(nodes, tokens)}" if nodes else ""
