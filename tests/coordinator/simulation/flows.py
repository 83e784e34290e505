"""A real workflow for the simulation. Every turn replays it from what the bus has stored."""

import asyncio
from contextlib import suppress

from pentabus import CallFailed, Flow, workflow
from pentabus.agents.workflows.instance import Instance
from pentabus.shared.limits import Limits
from pentabus.shared.messages import Done, Expand, Failed
from pentabus.shared.plans.workflows import WAITS, FlowState
from pentabus.shared.records import step_result
from pentabus.shared.values import dump


@workflow
async def saga(flow: Flow, value: object = None, last: bool = False) -> int:
    """Each call's input holds all that was heard before it, so a wrong history shows."""
    heard, chance = [], flow.random

    async def pay():
        key = chance.random()
        try:
            return await flow.call("pay", value=heard, key=key)
        except asyncio.CancelledError:
            await flow.call("read", undoes=key)
            raise

    async def race():
        racers = [asyncio.create_task(flow.event("go", timeout=1)) for _ in "ab"]
        [winner, *_], losers = await asyncio.wait(racers, return_when="FIRST_COMPLETED")
        if chance.random() < 0.5:
            await flow.sleep(0.1)
        for loser in losers:
            loser.cancel()
        return winner.result()

    async def branch():
        steps = [
            pay,
            pay,
            race,
            lambda: flow.call("read", value=heard),
            lambda: flow.once(len, heard),
        ]
        steps += [] if last else [lambda: flow.call(saga, last=True)]
        for _ in range(chance.randint(1, 2)):
            with suppress(*[CallFailed, TimeoutError] * chance.choice([0, 1, 1])):
                async with asyncio.timeout(chance.choice([None, 0.3, 1])):
                    heard.append(await chance.choice(steps)())
                flow.publish("heard", len(heard))

    if chance.random() < 0.6:
        await asyncio.gather(branch(), branch())
    for _ in range(chance.choice([0, 4, 8])):  # a worker can go ahead with these
        step = chance.choice(
            [pay, lambda: flow.call("read", value=heard), lambda: flow.once(len, heard)]
        )
        with suppress(CallFailed):
            heard.append(await step())
    if not last and flow.patched("again") and chance.random() < 0.5:
        await flow.continue_as_new(last=True)
    return len(heard)


def take_turn(tool, assignment, snapshot, now, kept=None):
    """Take a turn, or run a `once`. Only a worker that goes ahead keeps the code, in `kept`."""
    state, given, children = assignment.flow, assignment.node.input, []
    path, _, id = assignment.path.rpartition(".")
    is_once = assignment.flow and assignment.kind == "work"
    if kept:
        [instance], steps, news = kept, [], assignment.news or []
        instance.confirm()
    else:
        if state:
            given = snapshot.nodes[path].arguments
            children = [node for node in snapshot.nodes.values() if node.definition.parent == path]
        else:
            state = FlowState(now, assignment.token, nested=assignment.trusted, upgraded_at=0)
        end = state.told if is_once else state.heard
        heard = sorted((n for n in children if n.state.position), key=lambda n: n.state.position)
        steps = [node.definition for node in children if node.kind == "work"][: state.made]
        news = [step_result(n.definition.path, n.state, n.output) for n in heard[:end]]
        instance = Instance(assignment.job, tool, given, state, {}, Limits())
    try:
        if isinstance(turn := instance.turn(state, steps, news), Failed):
            return turn
        if is_once:
            once = instance.once(id)
            return Done(once.signature.result.write(once(), Limits())) if once else Failed("gone")
    finally:
        if kept is None:
            instance.close()
        else:
            kept[:] = [instance]
    if not assignment.flow:
        turn.start, turn.input = state, dump(given)
    if len(turn.steps) == 1 and not (turn.dropped or turn.ending):
        turn.runs_on = "loop" if turn.steps[0].node.action not in WAITS else None
    return Expand(turn=turn)
