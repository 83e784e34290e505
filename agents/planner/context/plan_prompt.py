"""Build the prompt of the `plan` strategy.

What changes least comes first, so that a server can cache it: the rules, the tools, the files, the
goal, and last the calls made so far. There are no worked examples, since small models copy them.
"""

from collections import Counter

from pentabus.agents.models.text import Message, clip, prompt_file, prompt_tokens
from pentabus.agents.planner.checks.objections import postponed
from pentabus.agents.planner.checks.picked_items import items_left
from pentabus.agents.planner.checks.queries import doubt
from pentabus.agents.planner.checks.replies import NO_CHANGE_YET
from pentabus.agents.planner.context.compression import fit
from pentabus.agents.planner.context.dialogue import plain
from pentabus.agents.planner.context.reply_schema import is_sql_only
from pentabus.agents.planner.context.result_tables import result_tables
from pentabus.agents.planner.context.searches import search_hint
from pentabus.agents.planner.context.signatures import signature
from pentabus.agents.planner.context.sql_hints import sql_hints
from pentabus.agents.planner.ordered_change import is_due, is_ordered
from pentabus.agents.planner.state import PlannerState
from pentabus.agents.planner.turns import CAUSES
from pentabus.agents.prompts.history import history
from pentabus.agents.text import intent
from pentabus.shared.catalog import Catalog
from pentabus.shared.records import StoredNode
from pentabus.shared.values import dump

_MOST_CHILD_CALLS = 50
_GOAL_TOKENS = 120  # of the reminder, after the calls
_FEW_ROWS = 5
_LONG_RESULT = 1000  # characters
_TAKE_TEXT = {"write_file", "append_file", "ask", "template", "http_request"}
_GO_ON = (
    "If these calls have done what the goal asks, reply. If not, make the call that is missing."
)
_ANSWER = 'Once you have the answer, give it briefly: {"next": {"reply": "<answer>"}}'
_CORRECT = "Write a corrected call, unless the goal is impossible."


def planning_messages(state: PlannerState, offered: Catalog) -> list[Message]:
    room, own = state.room, state.instructions()
    sql_only = is_sql_only(offered)
    if only_answers(state, offered):
        system = "\n\n".join([prompt_file("answer.md" if sql_only else "outcome.md"), *own])
        question = state.task(title="Question" if sql_only else "Goal", files="")
        objection = state.turns[-1].objection if sql_only or state.turns[-1].text else ""
        task = f"{_calls(state, room // 2)}\n\n{question}\n{objection}".strip()
        return [{"role": "system", "content": system}, {"role": "user", "content": task}]
    task = state.task(referring=True, title="Question" if sql_only else "Goal")
    if "query" in offered:
        task = "\n".join([task, *sql_hints(state.goal, state.findings.tables)])
    rules, late = [prompt_file("planner.md")], list[str]()
    if refers(state, offered):
        (rules if _refers_at_once(state, offered) else late).append(prompt_file("references.md"))

    def messages(task: str) -> list[Message]:
        parts = [prompt_file("tables.md")] if sql_only else [*rules, f"Tools:\n{tools}"]
        system = "\n\n".join([*parts, *own, *late])
        return [{"role": "system", "content": system}, {"role": "user", "content": task}]

    for brief in (False, True):
        tools = "\n".join(signature(tool, brief) for tool in offered.values()) or "(none needed)"
        if (left := room - prompt_tokens(messages(task))) > room // 4:
            break
    spare = left // 4  # for a repair
    task += _progress(state, offered, max(left // 2 if state.earlier else left - spare, 200))
    return messages(_conversation(state, prompt_tokens(messages(task)) + spare) + task)


def only_answers(state: PlannerState, offered: Catalog) -> bool:
    """Say whether to show a small model just its results, and ask for the answer.

    With the tables in view, it often answers from their sample rows. With tools, it calls on.
    """
    if state.is_large_model or state.earlier or "feedback" in state.request:
        return False
    if state.unwritten or not (state.calls and may_reply(state, offered)):
        return False
    last, goal = state.calls[-1], state.goal
    rows = last.output.get("rows", []) if isinstance(last.output, dict) else []
    if is_sql_only(offered):
        is_one_cell = len(state.calls) == len(rows) == 1 and len(rows[0]) == 1
        return 0 < len(rows) <= _FEW_ROWS and not (is_one_cell and intent.has_several_parts(goal))
    if offered.keys() <= set(state.memo.barred):
        return not last.error
    is_figure = last.tool == "query" and [[*map(type, row)] for row in rows] in ([[int]], [[float]])
    is_all = intent.only_asks(goal) and not intent.has_several_parts(goal)
    return is_figure and is_all and intent.asks_how_much(goal)


def refers(state: PlannerState, offered: Catalog) -> bool:
    """Say whether to offer references. A small model misuses them where it needs none."""
    long = any(len(call.result) > _LONG_RESULT for call in state.calls)
    return _refers_at_once(state, offered) or (long and not is_ordered(state))


def _refers_at_once(state: PlannerState, offered: Catalog) -> bool:
    own = any(not tool.built_in for tool in offered.values())
    needed = bool(state.inputs) or not _TAKE_TEXT.isdisjoint(offered)
    return state.is_large_model or not own or needed


def _conversation(state: PlannerState, taken: int) -> str:
    """Show earlier jobs as text. As assistant turns, they would look like examples to copy."""
    if not state.earlier:
        return ""
    fitted = fit(state, state.earlier, taken, plain)
    lines = [fitted.digest or "The conversation so far:"]
    lines += [f"User: {plain(turn)[0]['content']}\nYou: {turn.text}" for turn in fitted.turns]
    return "\n".join(lines) + "\n\n"


def _progress(state: PlannerState, offered: Catalog, tokens: int) -> str:
    """List the calls made so far, then say what to do next."""
    request, last = state.request, state.turns[-1] if state.turns else None
    goal = clip(state.goal, _GOAL_TOKENS)
    if "feedback" in request:
        tokens //= 2
        advice = f"{CAUSES[request['cause']]}:\n{clip(request['feedback'], tokens)}\n\n{_CORRECT}"
    elif last and last.objection:
        advice = f"You replied: {clip(last.text, 200)}\n" * bool(last.text) + last.objection
    elif last and "write_file" in offered and state.unwritten:
        advice = f"{state.unwritten[0]} is not written yet. Make the call that is missing."
    elif not state.snapshot.planned(state.owner):
        advice = ""
    elif is_sql_only(offered):
        advice = f"Question: {goal}\n{doubt(state)}".strip()
    elif left := items_left(state):
        advice = left
    elif waiting := postponed(state):
        advice = f"The goal is: {goal}\n{waiting[0]} has not been called yet. {_GO_ON}"
    elif is_due(state) and not search_hint(state, offered):
        advice = f"The goal is: {goal}\n{NO_CHANGE_YET}"
    else:  # after a change, a reminder of the goal makes a small model do it again
        advice = _GO_ON if state.has_changed_anything else f"The goal is: {goal}\n{_GO_ON}"
    if is_sql_only(offered) and may_reply(state, offered) and not _has_only_failed(state):
        advice = f"{advice}\n{_ANSWER}".strip()
    done = _calls(state, tokens) + _ways_to_use(state, offered)
    if error := request.get("feedback", "").partition("): ")[2]:
        done = done.removesuffix(f": {error}")  # a small model heeds it better in the advice
    return "".join(f"\n\n{part}" for part in (done, advice, search_hint(state, offered)) if part)


def may_reply(state: PlannerState, tools: Catalog) -> bool:
    """Say whether the model may reply in this turn, or has to call one of `tools` first."""
    unread = not state.calls and (state.asked_tables or state.files.unread)
    unwritten = "write_file" in tools and state.unwritten
    doubted = is_sql_only(tools) and doubt(state)
    return not (tools and (unread or unwritten or doubted or state.memo.must_call))


def _has_only_failed(state: PlannerState) -> bool:
    return bool(state.asked_tables) and all(call.error for call in state.calls)


def _calls(state: PlannerState, tokens: int) -> str:
    snapshot = state.snapshot
    nodes = [n for n in snapshot.planned(state.owner).values() if n.state.absence != "dropped"]
    nodes.sort(key=lambda node: node.definition.order)
    # A small model copies a call that it can see, so one that has failed twice is left out.
    failed = Counter(_call_key(n) for n in snapshot.nodes.values() if n.state.status == "failed")
    nodes = [node for node in nodes if failed[_call_key(node)] < 2]
    unfinished = [node.definition.path for node in nodes if node.state.status != "done"]
    within = tuple(path + sign for path in unfinished for sign in ".[")
    nodes += [  # the calls that a failed for_each or nested plan did make
        node
        for path, node in snapshot.nodes.items()
        if node.state.status == "done"
        and node.state.group is None
        and path.startswith(within)
        and node.kind == "work"
    ][:_MOST_CHILD_CALLS]
    made = history(nodes, tokens, state.goal, small=not state.is_large_model)
    return f"Calls made so far:\n{made}" if nodes else ""


def _call_key(node: StoredNode) -> str:
    return dump([node.action, node.definition.node.input, node.state.error])


def _ways_to_use(state: PlannerState, offered: Catalog) -> str:
    """Say how results can be used without typing them out again."""
    lines = [
        f"The result of {id} is also the SQL table {id}: {', '.join(columns)}."
        for id, columns in list(result_tables(state).items())[-3:]
    ]
    done = state.snapshot.planned(state.owner).items()
    actions = {id: node.action for id, node in done if node.state.status == "done"}
    tables = [f"${{{{ {id} }}}}" for id, action in actions.items() if action == "query"]
    if tables and "write_file" in offered and "write_file" not in actions.values():
        lines.append(f"In a file's content, {' or '.join(tables[-3:])} stands for that table.")
    return "".join(f"\n{line}" for line in lines)
