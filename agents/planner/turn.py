"""One turn of the loop: add what is new to the transcript, ask the model, and act on its move.

The runtime may refuse a move, and then tells the model why. It never changes one.
"""

from contextlib import suppress
from dataclasses import replace

from pentabus.agents.models.client import NoToolsError, complete, learn_limits, shrinking
from pentabus.agents.models.question import fitting
from pentabus.agents.models.text import as_text
from pentabus.agents.planner import opening, tools
from pentabus.agents.planner.compaction import compact
from pentabus.agents.planner.graph import Graph
from pentabus.agents.planner.news import News
from pentabus.agents.planner.strategies import Policy, policy_of
from pentabus.agents.planner.stream import EarlyStart
from pentabus.agents.planner.transcript import Move, Transcript
from pentabus.agents.planner.turns.hooks import Filters, is_guarded, objection_to
from pentabus.agents.planner.turns.memo import Turn
from pentabus.agents.planner.turns.moves import Reply
from pentabus.agents.planner.turns.state import AgentState
from pentabus.agents.planner.wires import whole_file, wire_of
from pentabus.shared.errors import InputError, ModelError
from pentabus.shared.messages import Done, Expand, Failed, Outcome
from pentabus.shared.values import Json, load


async def take(state: AgentState, show: Filters) -> Outcome:
    if outcome := await _answer_of_last_round(state):
        return outcome
    await learn_limits(state.attempt, state.model)
    policy = policy_of(state)

    async def within(window: int) -> Outcome:
        shrunk = window < state.window
        state.memo.window = window if window < state.model.context_tokens else None
        try:
            return await _take(state, policy, show, shrunk)
        except NoToolsError:
            state.memo.in_json = True
            return await _take(state, policy, show, shrunk)

    return await shrinking(state.attempt, state.window, within)


async def _take(state: AgentState, policy: Policy, show: Filters, shrunk: bool) -> Outcome:
    wire = wire_of(state, policy)
    offered = tools.offer(state, policy, wire.cost, anew=shrunk)
    system = wire.system(offered, opening.instructions(state, offered))
    transcript = Transcript(state, wire.fixed_tokens(system, offered))
    await News(state, transcript, show).add(policy.note)
    compact(state, transcript)

    graph = Graph(state, policy)
    with EarlyStart(state, graph, wire.in_json) as listener:
        call = wire.call(system, offered, transcript, listener)
        try:
            answer = await complete(state.attempt, state.settings, call)
        except ModelError as error:
            if not graph.started:
                raise
            # Nodes that have started cannot be taken back; a replan builds on what they leave.
            return Failed(str(error), cause="rejected")
    move = wire.read(call, answer, offered)
    if move.file is not None:
        move = await whole_file.completed(state, call, transcript, move)
    transcript.add_move(move)
    return await _act(state, move, graph)


async def _act(state: AgentState, move: Move, graph: Graph) -> Outcome:
    if move.cannot:
        return Failed(f"the agent cannot do this: {move.cannot}", cause="escalated")
    if move.fault:
        state.memo.turn = Turn(objection=move.fault)
        return Expand(again=True, refused=True)
    if not move.calls:
        return await reply(state, move.reply)
    expansion = graph.expand(move.calls)
    state.memo.turn = turn = Turn(calls=graph.calls)
    if move.whole and not (expansion.refused or graph.is_cut_short):
        expansion.result = turn.answer = graph.last
        # A reply must pass the guards, which takes a turn, though it asks no model.
        expansion.again = is_guarded(state)
    return expansion


async def reply(state: AgentState, output: Json) -> Outcome:
    """End with a reply. If it does not fit the job's schema, the Evaluator will reject it."""
    state.memo.turn = turn = Turn(text=as_text(output))
    if state.output_schema is not None and isinstance(output, str):
        with suppress(InputError):
            output = fitting(state.output_schema, output)
    if objection := await objection_to(state, Reply(output)):
        state.memo.turn = replace(turn, objection=objection)
        return Expand(again=True, refused=True)
    if is_guarded(state):  # its text was held back until now
        state.attempt.emit("text.delta", turn.text)
    return Done.of(output)


async def _answer_of_last_round(state: AgentState) -> Outcome | None:
    """A whole plan or a program has run, and its result is the reply."""
    if len(state.rounds) < 2 or "feedback" in state.request or state.memo.steering:
        return None
    if (id := state.rounds[-2].turn.answer) is None:
        return None
    return await reply(state, load(state.snapshot.planned(state.owner)[id].output or "null"))
