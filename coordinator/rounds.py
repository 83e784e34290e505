"""A job's rounds: each is a plan, closed by the job's output, its checks and a verdict."""

from pentabus.coordinator.growth import add_internal
from pentabus.coordinator.model import Job
from pentabus.coordinator.state import State
from pentabus.shared.graph import Reads
from pentabus.shared.values import Json


def ask_planner(state: State, job: Job, **feedback: str) -> None:
    path = f"plan#{job.root.group.round + 1}"
    add_internal(state, job, path, "planner", "plan", {"goal": job.spec.goal, **feedback})


def limit_reached(state: State, job: Job) -> str | None:
    """Say why a job whose round went wrong gets no other."""
    group, spec = job.root.group, job.spec
    agent = state.settings.agents.get(spec.agent) or state.settings.agent("default")
    if group.remedy == "rework" and group.reworks >= spec.max_reworks:
        return f"the result is still rejected after {group.reworks} reworks (max_reworks)"
    if group.remedy == "replan" and group.replans >= agent.max_replans:
        return f"the plan still fails after {group.replans} replans (max_replans)"
    if group.replans + group.reworks + 1 >= agent.max_steps:
        return f"{agent.max_steps} plans did not reach the goal (max_steps)"
    return None


def start_next(state: State, job: Job) -> None:
    """Hand the round's fault to a Planner, word for word."""
    group = job.root.group
    reworking, fault = group.remedy == "rework", group.fault or ""
    group.reworks += reworking
    group.replans += not reworking
    group.round += 1
    group.fault = group.remedy = group.result = None
    group.halted = group.closing = False
    job.leftovers = None
    state.touch(job.root)
    ask_planner(state, job, cause="rejected" if reworking else "failed", feedback=fault)


def close(state: State, job: Job) -> None:
    """Add the nodes that work out the job's output and judge it, if it needs any."""
    root, spec = job.root, job.spec
    group, number = root.group, root.group.round + 1
    group.closing = True
    state.touch(root)
    after = []
    if spec.output is not None and _output_stands(job, uses := _names_in(spec.output)):
        value = {"value": spec.output}
        group.result = add_internal(
            state, job, f"output#{number}", "executor", "output", value, uses
        ).path
        after.append(group.result)
    calls: dict[str, Json] = {}
    for index, check in enumerate(spec.checks):
        if check.action is not None:
            path, uses = f"check#{number}.{index + 1}", _names_in(check.input)
            node = add_internal(
                state, job, path, "executor", check.action, check.input, uses, after
            )
            node.spec.on_failure = "continue"
            calls[str(index)] = node.path
    if spec.checks or spec.judged or spec.output_schema is not None:
        path, after = f"evaluate#{number}", [*after, *calls.values()]
        add_internal(state, job, path, "evaluator", "evaluate", {"calls": calls}, ["output"], after)


def _names_in(value: Json) -> list[str]:
    return list(Reads().value(value).names)


def _output_stands(job: Job, names: list[str]) -> bool:
    """Say whether `output` can still give the result. If not, a later plan's last node does."""
    group, known = job.root.group, job.root.family.names
    named = [known[name] for name in names if name in known]
    unchanged = "vars" not in names and all(n.definition.round < group.round for n in named)
    return not any(node.blocks for node in named) and not (group.output_refused and unchanged)
