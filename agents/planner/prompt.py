"""The messages of a planning request. What an agent's jobs share comes first, to be cached."""

import re

from pentabus.agents.models.history import history
from pentabus.agents.models.text import Message, clip, prompt_file, prompt_tokens, turns
from pentabus.agents.planner.compression import fit
from pentabus.agents.planner.dialogue import plain
from pentabus.agents.planner.signatures import signature
from pentabus.agents.planner.situation import Situation
from pentabus.agents.planner.turns import CAUSES
from pentabus.shared.catalog import Catalog
from pentabus.shared.values import Json, load

_MOST_PARTS = 50
# Said beside the goal: in the instructions alone, a small model calls whatever tool is there.
_WAY_OUT = '\n\nIf no tool does exactly this, use "reply".'


def planning_messages(situation: Situation, offered: Catalog) -> list[Message]:
    room, own = situation.room, situation.instructions()
    task = situation.task(referring=True) + _leads(situation.goal, offered)
    examples = turns(_examples(offered))

    def messages(task: str) -> list[Message]:
        system = "\n\n".join([prompt_file("planner.md"), f"Tools:\n{tools}", *own])
        return [{"role": "system", "content": system}, *examples, {"role": "user", "content": task}]

    for brief in (False, True):
        tools = "\n".join(signature(tool, brief) for tool in offered.values())
        if (left := room - prompt_tokens(messages(task))) > room // 4:
            break
    spare = left // 4  # for a repair
    if "feedback" in situation.request:
        task += _setback(situation, max(left // 2 if situation.earlier else left - spare, 200))
    else:
        task += _WAY_OUT
    return messages(_conversation(situation, prompt_tokens(messages(task)) + spare) + task)


def _conversation(situation: Situation, taken: int) -> str:
    """Earlier jobs come as text: as turns of the model's own, they would look like examples."""
    if not situation.earlier:
        return ""
    fitted = fit(situation, situation.earlier, taken, plain)
    lines = [fitted.digest or "The conversation so far:"]
    lines += [f"User: {turn.user}\nYou: {turn.text}" for turn in fitted.turns]
    return "\n".join(lines) + "\n\n"


def _leads(goal: str, catalog: Catalog) -> str:
    """Point to the tools named for a kind of file in the goal. A small model overlooks them."""
    lines = []
    for kind in dict.fromkeys(re.findall(r"\w\.([a-z]{2,8})\b", goal.lower())):
        if tools := [name for name in sorted(catalog) if kind in name.lower().split("_")]:
            lines.append(f"\nTools for .{kind} files: {', '.join(tools)}")
    return "".join(lines)


def _setback(situation: Situation, tokens: int) -> str:
    snapshot, request = situation.snapshot, situation.request
    nodes = [n for n in snapshot.planned(situation.owner).values() if n.state.absence != "dropped"]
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
    feedback = clip(request["feedback"], tokens // 2)
    return "\n\n" + prompt_file("replan.md").format(
        history=history(nodes, tokens // 2) or "(nothing)",
        cause=CAUSES[request["cause"]],
        feedback=feedback,
    )


def _examples(catalog: Catalog) -> list[Json]:
    """Show how results are passed on, with the built-in tools if those are on offer.

    A small model needs that to pass any on, but it then also makes more calls than were asked for.
    So there is no example for a lone tool, or if no tool says what it returns.
    """
    examples = load(prompt_file("plans.json"))
    fitting = [
        example
        for example in examples["built_in"]
        if all(call["name"] in catalog for call in example["reply"]["calls"])
    ]
    chains = len(catalog) > 1 and any(tool.returns for tool in catalog.values())
    return [
        example | {"request": example["request"] + _leads(example["request"], catalog) + _WAY_OUT}
        for example in fitting or examples["general"] * chains
    ]
