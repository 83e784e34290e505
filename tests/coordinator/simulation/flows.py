"""A real workflow for the simulation. Every turn replays it from what the bus has stored."""

import asyncio
from contextlib import suppress

from pentabus import CallFailed, Flow, workflow
from pentabus.agents.workflows.instance import Instance
from pentabus.agents.workflows.turns import result_of
from pentabus.shared.limits import Limits
from pentabus.shared.messages import Expand
from pentabus.shared.plans.flows import FlowState


@workflow
async def saga(flow: Flow) -> int:
    """Each call's input holds all that was heard before it, so a wrong history shows."""
    heard = []

    async def branch():
        for _ in range(flow.random.randint(1, 3)):
            with suppress(*[CallFailed] * flow.random.randint(0, 1), TimeoutError):
                async with asyncio.timeout(flow.random.choice([None, 1])):
                    action = flow.random.choice(["read", "pay"])
                    heard.append(await flow.call(action, value=heard))
                heard.append(await flow.event("go", timeout=1))

    await asyncio.gather(branch(), branch())
    return len(heard)


def take_turn(assignment, snapshot, now):
    state, steps = assignment.flow or FlowState(now, assignment.token), []
    if assignment.flow:
        path = assignment.path.rpartition(".")[0]
        own = (n for n in snapshot.nodes.values() if n.definition.parent == path)
        steps = [step for step in own if step.kind == "work"][: state.made]
    heard = [step for step in steps if 0 < (step.state.position or 0) <= state.heard]
    history = map(result_of, sorted(heard, key=lambda step: step.state.position))
    instance = Instance(saga, {}, Flow(assignment.job, state, {}, Limits()), None)
    outcome = instance.turn(state, [step.definition for step in steps], list(history))
    instance.close()
    if isinstance(outcome, Expand) and not assignment.flow:
        outcome.turn.start = state
    return outcome
