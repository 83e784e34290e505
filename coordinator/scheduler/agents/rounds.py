"""The rounds of a job or an agent: a Planner's turn, then the nodes that it asks for.

A failure, a rejection or the Planner's own wish opens the next round. A job's last one is closed
by its output, its checks and a verdict.
"""

from collections import Counter

from pentabus.coordinator.scheduler.expansions import add_internal, catalog_of
from pentabus.coordinator.scheduler.runs import JobRun, NodeRun
from pentabus.coordinator.scheduler.state import State
from pentabus.shared.catalog import FILE_TOOLS, allows
from pentabus.shared.plans.graph import Reads
from pentabus.shared.records import LEARNING, LOOK
from pentabus.shared.settings.agents import AgentSettings
from pentabus.shared.values import Json


def ask_planner(state: State, owner: NodeRun, **feedback: str) -> None:
    group, goal, after = owner.group, {"goal": owner.goal}, []
    unasked = owner.inner("recall#1") not in owner.job.nodes
    if unasked and owner.job.spec.archive and state.settings.memory.top_k:
        after.append(add_internal(state, owner, "recall#1", "memory", "recall", goal).path)
    if owner.inner(LOOK) not in owner.job.nodes and _reads_files(state, owner):
        uses = [] if owner.parent else ["inputs"]  # a sub-agent gets only what its goal says
        look = add_internal(state, owner, LOOK, "executor", "look", goal, uses)
        look.spec.on_failure = "continue"
        after.append(look.path)
    group.steps += 1
    state.touch(owner)
    path = f"plan#{group.round + 1}"
    add_internal(state, owner, path, "planner", "plan", goal | feedback, after=after)


def _reads_files(state: State, owner: NodeRun) -> bool:
    """Say whether a model will choose the agent's calls, and may choose ones that read files."""
    if _agent(state, owner).strategy not in ("plan", "react", "hybrid", "single"):
        return False
    catalog, settings = catalog_of(state, owner), state.settings
    names = [name for name in FILE_TOOLS if catalog is None or name in catalog]
    if {*owner.agents} <= {"default", *settings.agents}:
        names = [name for name in names if settings.permits(owner.agents, name)]
    return any(allows(owner.job.spec.tools, name) for name in names)


def goes_on(owner: NodeRun) -> bool:
    """Say whether a round that has ended calls for another."""
    group = owner.group
    if group.remedy:
        return group.remedy in ("replan", "rework")
    return group.again and not (owner.job.record.dry_run and owner.family.names)


def limit_reached(state: State, owner: NodeRun) -> str | None:
    """Say why there is no other round, if there is none."""
    group, agent = owner.group, _agent(state, owner)
    if group.remedy == "rework" and group.reworks >= owner.job.spec.max_reworks:
        limit = f"the result is still rejected after {group.reworks} reworks (max_reworks)"
    elif group.remedy == "replan" and group.replans >= agent.max_replans:
        limit = f"the plan still fails after {group.replans} replans (max_replans)"
    elif group.steps >= agent.max_steps:
        limit = f"{agent.max_steps} turns did not reach the goal (max_steps)"
        calls = Counter(filter(None, (node.spec.action for node in owner.family.names.values())))
        for action, count in calls.most_common(1):
            limit += f", with {count} calls of {action}" if count > 1 else ""
    else:
        return None
    return f"{limit}: {group.fault}" if group.remedy else limit


def start_next(state: State, owner: NodeRun) -> None:
    """Give a Planner the next turn, with the round's fault word for word."""
    group = owner.group
    cause = {"rework": "rejected", "replan": "failed", None: "surprised"}[group.remedy]
    feedback = {"cause": cause, "feedback": group.fault} if group.fault else {}
    group.reworks += group.remedy == "rework"
    group.replans += group.remedy == "replan"
    group.round += 1
    group.fault = group.remedy = group.result = group.watch = None
    group.halted = group.closing = group.again = False
    owner.family.leftovers = None
    ask_planner(state, owner, **feedback)


def close(state: State, job: JobRun) -> None:
    """Add the nodes that work out the job's output and judge it, if it needs any."""
    root, spec = job.root, job.spec
    group, number = root.group, root.group.round + 1
    group.closing = True
    state.touch(root)
    after = []
    if spec.output is not None and _output_stands(job, uses := _names_in(spec.output)):
        value = {"value": spec.output}
        group.result = add_internal(
            state, root, f"output#{number}", "executor", "output", value, uses
        ).path
        after.append(group.result)
    calls: dict[str, Json] = {}
    for index, check in enumerate(spec.checks):
        if check.action is not None:
            path, uses = f"check#{number}.{index + 1}", _names_in(check.input)
            node = add_internal(
                state, root, path, "executor", check.action, check.input, uses, after
            )
            node.spec.on_failure = "continue"
            calls[str(index)] = node.path
    if spec.checks or spec.judged or spec.output_schema is not None:
        path, after = f"evaluate#{number}", [*after, *calls.values()]
        given = {"calls": calls}
        add_internal(state, root, path, "evaluator", "evaluate", given, ["output"], after)


def learn(state: State, job: JobRun) -> None:
    """Add the node that distils an accepted goal. It runs after the end, so no result waits."""
    root, settings = job.root, state.settings
    planned = root.group.round or "plan#1" in job.nodes
    if planned and job.spec.archive and settings.memory.learn and not job.record.dry_run:
        model = settings.models.get(_agent(state, root).model)
        if model is None or model.distils:
            add_internal(state, root, LEARNING, "memory", "learn", {"goal": root.goal}, ["output"])


def _agent(state: State, owner: NodeRun) -> AgentSettings:
    """A run's own agent may be missing from the settings of the Coordinator that leads."""
    return state.settings.agents.get(owner.agents[-1]) or state.settings.agent("default")


def _names_in(value: Json) -> list[str]:
    return list(Reads().value(value).names)


def _output_stands(job: JobRun, names: list[str]) -> bool:
    """Say whether `output` can still give the result. If not, a later plan's last node does."""
    group, known = job.root.group, job.root.family.names
    named = [known[name] for name in names if name in known]
    unchanged = "vars" not in names and all(n.definition.round < group.round for n in named)
    return not any(node.blocks for node in named) and not (group.output_refused and unchanged)
