"""A turn of `plan`: the model writes a whole graph of calls, or replies if it needs none."""

from pentabus.agents.models.client import complete_as
from pentabus.agents.models.text import count_tokens
from pentabus.agents.planner.draft import Draft
from pentabus.agents.planner.form import plan_schema
from pentabus.agents.planner.prompt import planning_messages
from pentabus.agents.planner.react import replied
from pentabus.agents.planner.shortlist import shortlist
from pentabus.agents.planner.signatures import signature
from pentabus.agents.planner.situation import Situation
from pentabus.shared.errors import ModelError
from pentabus.shared.graph import check_plan
from pentabus.shared.messages import Expand, Failed, Outcome


async def turn(situation: Situation) -> Outcome:
    offered = shortlist(situation, lambda tool: count_tokens(signature(tool, brief=True)))
    switch = situation.agent.switch if situation.agent.strategy == "hybrid" else None
    # A node that starts early is neither watched nor counted, and a turn that then fails leaves
    # no memo of its route.
    watched = bool(switch and (switch.steps or switch.when))
    draft = Draft(situation, early=not watched and situation.memo.route is None)
    call = situation.call(planning_messages(situation, offered), draft, plan_schema(offered))
    try:
        plan = await complete_as(situation.attempt, situation.settings, call, "plan", draft.read)
    except ModelError as error:
        if not draft.added:
            raise
        # Nodes that have started cannot be taken back; a replan builds on what they leave.
        return Failed(str(error), cause="rejected")
    finally:
        draft.flush()
    if not isinstance(plan, Expand):
        return replied(situation, plan)
    if switch:
        plan.watch = switch.when
        if switch.steps and len(plan.nodes) > (left := switch.steps - situation.calls_made):
            steps = check_plan(plan.nodes, finished=draft.finished)
            first = sorted(steps, key=lambda step: -step.rank)[:left]  # each before its dependants
            plan.nodes, plan.again = [step.node for step in first], True
    return plan
