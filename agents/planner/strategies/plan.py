"""The `plan` strategy: the model writes a graph of calls, sees the results, and may reply."""

from pentabus.agents.models.client import complete_as
from pentabus.agents.models.text import count_tokens
from pentabus.agents.planner import calls
from pentabus.agents.planner.checks import answers, effects, objections, queries, replies, tool_fit
from pentabus.agents.planner.context.plan_prompt import (
    may_reply,
    only_answers,
    planning_messages,
    refers,
)
from pentabus.agents.planner.context.relevance import is_open
from pentabus.agents.planner.context.reply_schema import is_sql_only, plan_schema
from pentabus.agents.planner.context.searches import held_to_names, not_yet
from pentabus.agents.planner.context.shortlist import shortlist
from pentabus.agents.planner.context.signatures import signature
from pentabus.agents.planner.last_file import last_file
from pentabus.agents.planner.parsing.draft import Draft, Plan
from pentabus.agents.planner.state import PlannerState
from pentabus.agents.planner.strategies.react import replied
from pentabus.agents.planner.turns import Observation, Turn
from pentabus.agents.text import intent
from pentabus.shared.catalog import Catalog
from pentabus.shared.errors import ModelError
from pentabus.shared.messages import Expand, Failed, Outcome
from pentabus.shared.plan import Node
from pentabus.shared.plans.graph import check_plan
from pentabus.shared.values import Json

_LONGEST_COLUMN = 3  # words
_MOST_CALLS = 10  # in a turn of a small model, which may repeat one call until its reply is cut
_MOST_SEARCHES = 4  # while other tools wait for them


async def turn(state: PlannerState) -> Outcome:
    if done := _written(state):
        return done
    offered = shortlist(state, lambda tool: count_tokens(signature(tool, brief=True)))
    if _may_search(state, offered):
        offered = {**offered, calls.FIND_TOOLS.name: calls.FIND_TOOLS}
    switch = state.agent.switch if state.agent.strategy == "hybrid" else None
    # No node starts early under a `switch`, which would neither watch nor count it, or after
    # routing, since a turn that then fails saves no memo of its route.
    watched = bool(switch and (switch.steps or switch.when))
    early = not watched and state.memo.route is None
    if file := last_file(state, offered):
        draft = Draft(state, early, file.decision)
        call = state.model_call(file.messages(), draft)
    else:
        draft = Draft(state, early)
        schema = _reply_schema(state, offered)
        call = state.model_call(planning_messages(state, offered), draft, schema)
    try:
        with draft:
            plan = await complete_as(state.attempt, state.settings, call, "plan", draft.read)
    except ModelError as error:
        if not draft.added:
            raise
        # Nodes that have started cannot be taken back; a replan builds on what they leave.
        return Failed(str(error), cause="rejected")
    state.memo.barred, state.memo.must_call = [], False
    if plan.decision.cannot:
        return _given_up(state, offered, plan.decision.cannot)
    if plan.decision.goes_on and plan.decision.reply == "impossible":  # the word, under `reply`
        said = state.turns[-1].text if state.turns else ""
        return _given_up(state, offered, said or "no reason given")
    if not plan.decision.calls:
        return _reply(state, plan)
    if plan.search:
        return calls.expand(state, Turn(calls=[plan.search]))
    if not plan.decision.goes_on:
        expansion = Expand(plan.nodes, plan.result)
    elif not plan.nodes:
        return _repeated(state, plan)
    elif not draft.added and (objection := await _objection(state, plan.nodes)):
        return objection
    else:
        expansion = Expand(plan.nodes, plan.result, again=not state.is_last_step)
    if file:
        state.memo.written = file.report
    if switch:
        expansion.watch = switch.when
        if switch.steps and len(plan.nodes) > (left := switch.steps - len(state.calls)):
            steps = check_plan(plan.nodes, finished=draft.finished)
            first = sorted(steps, key=lambda step: -step.rank)[:left]  # each before its dependants
            expansion.nodes, expansion.again = [step.node for step in first], True
    if plan.decision.goes_on and expansion.again:
        made = [Observation(node.id, node.action or "group") for node in expansion.nodes]
        state.memo.turn = Turn(calls=made)
    return expansion


def _written(state: PlannerState) -> Outcome | None:
    """End without a model call once the last file is written, unless an answer is wanted too."""
    report, state.memo.written = state.memo.written, None
    wanted = state.output_schema is not None or intent.wants_an_answer(state.goal)
    if not report or wanted or "feedback" in state.request:
        return None
    state.memo.reviewed = True
    return replied(state, report)


def _may_search(state: PlannerState, offered: Catalog) -> bool:
    """Say whether to offer find_tools. A small model overuses it whenever it is stuck."""
    hidden = [tool for name, tool in state.catalog.items() if name not in offered]
    return any(state.is_large_model or not tool.built_in or is_open(state) for tool in hidden)


def _reply_schema(state: PlannerState, offered: Catalog) -> dict[str, Json]:
    """Build the reply's schema, without the options that a small model picks by mistake."""
    memo, unread = state.memo, state.files.unread
    waiting = not_yet(state, offered)
    barred = {*memo.barred, *_failing(state, offered), *waiting}
    tools = held_to_names(state, {n: tool for n, tool in offered.items() if n not in barred})
    tables, first = state.asked_tables, not state.calls
    reply = state.output_schema or {"type": "string"}
    if only_answers(state, offered):
        return plan_schema({}, reply, may_give_up=False, thinks=False)
    # After calls that worked, a reply can still say what was not found.
    latest = next((turn.calls for turn in reversed(state.turns) if turn.calls), [])
    worked = bool(latest) and not any(call.error for call in latest)
    must_read = first and tools and (memo.must_call or set(unread) - set(tables))
    must_query = first and is_sql_only(offered) and state.unwritten
    may_give_up = not (worked or must_read or must_query)
    # A thought before the first query makes a small model answer only half of the question.
    setback = "feedback" in state.request or any(t.objection for t in state.turns[-1:] if not first)
    thinks = setback or not is_sql_only(offered)
    most = None if state.is_large_model else _MOST_SEARCHES if waiting else _MOST_CALLS
    allowed = reply if may_reply(state, tools) else None
    return plan_schema(tools, allowed, may_give_up, thinks, most, refers(state, offered))


def _failing(state: PlannerState, offered: Catalog) -> list[str]:
    """Name the user's tool whose call has just failed twice alike, if there is another to try."""
    latest = state.calls[-2:]
    if len(latest) < 2 or not all(call.error for call in latest) or len(offered) < 2:
        return []
    before, last = latest
    alike = (before.tool, before.arguments) == (last.tool, last.arguments)
    return [last.tool] if alike and last.tool in offered and not offered[last.tool].built_in else []


async def _objection(state: PlannerState, nodes: list[Node]) -> Expand | Failed | None:
    plain = queries.to_queries(state, nodes) or effects.to_calls(state, nodes)
    return plain or await tool_fit.to_unfit(state, nodes)


def _given_up(state: PlannerState, offered: Catalog, reason: str) -> Outcome:
    if is_sql_only(offered):
        if objection := queries.to_giving_up(state, reason):
            return objection
        if len(reason.split()) <= _LONGEST_COLUMN:  # as tables.md asks, it is only a name
            reason = f"no table has a column for {reason}"
    return Failed(f"the agent cannot do this: {reason}", cause="escalated")


def _reply(state: PlannerState, plan: Plan) -> Outcome:
    reply, goes_on = plan.decision.reply, plan.decision.goes_on
    for check in (replies.to_reply, answers.to_answer) if goes_on else ():
        if objection := check(state, reply):
            return objection
    seen = any(not call.error for call in state.calls)
    shown = any(file.named for file in state.findings.files) and not state.files.unread
    state.memo.reviewed = goes_on and (seen or shown)
    free = goes_on and state.output_schema is None
    return replied(state, answers.in_place_of(state, reply) if free else reply)


def _repeated(state: PlannerState, plan: Plan) -> Outcome:
    """The plan only repeats earlier calls. Bar their tools for a turn, to break the loop."""
    objection = "You have made that call already, and its result is above. Go on from there."
    if sum(turn.objection == objection for turn in state.turns) >= state.agent.max_repeats:
        loop = "a loop: the model keeps asking for calls that it has made (max_repeats)"
        return Failed(loop, cause="escalated")
    must_reply = any(turn.objection for turn in state.turns) or _is_finished(state, plan.tools)
    state.memo.barred = [*state.catalog, calls.FIND_TOOLS.name] if must_reply else plan.tools
    return objections.send_back(state, objection)


def _is_finished(state: PlannerState, repeated: list[str]) -> bool:
    """A small model that repeats the goal's only change has nothing left to do."""
    writers = {name for name, t in state.catalog.items() if not (t.built_in or t.read_only)}
    if state.is_large_model or state.unwritten or writers.isdisjoint(repeated):
        return False
    is_only_change = writers.issubset(repeated) or intent.has_one_order(state.goal)
    return is_only_change and bool(intent.orders(state.goal)) and not intent.means_all(state.goal)
