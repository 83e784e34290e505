"""The rounds of a job or an agent: a Planner's turn, then the nodes that it asks for.

A failure, a rejection or the Planner's request for another turn opens the next round. After a job's
last round come its output, its checks and the Evaluator's verdict.
"""

from collections import Counter
from functools import partial

from pentabus.coordinator.scheduler import endings
from pentabus.coordinator.scheduler.agents.learning import add_learning
from pentabus.coordinator.scheduler.expansions import add_runtime_node, agent_of, catalog_of
from pentabus.coordinator.scheduler.runs import JobRun, NodeRun
from pentabus.coordinator.scheduler.state import State
from pentabus.shared.catalog import FILE_TOOLS, allows
from pentabus.shared.handles import has_handles
from pentabus.shared.plans.graph import Reads
from pentabus.shared.settings.agents import STRATEGIES
from pentabus.shared.values import Json


def ask_planner(state: State, owner: NodeRun, **feedback: str) -> None:
    """Add a Planner's turn. Before the first one, recall memories and look at the goal's files."""
    job, goal, after = owner.job, {"goal": owner.goal}, []
    recalls = job.spec.user and job.spec.archive and state.settings.memory.top_k
    if recalls and owner.inner("recall#1") not in job.nodes:
        after.append(add_runtime_node(state, owner, "recall", goal).path)
    files = {"files": job.spec.files} if job.spec.files and not owner.parent else {}
    if owner.inner("look#1") not in job.nodes and (files or _reads_files(state, owner)):
        uses = [] if owner.parent else ["inputs"]  # a sub-agent gets only what its goal says
        look = add_runtime_node(state, owner, "look", {**goal, **files}, uses=uses)
        look.spec.on_failure = "fail" if files else "continue"
        after.append(look.path)
    owner.group.count_turn()
    state.touch(owner)
    number = owner.group.round + 1
    add_runtime_node(state, owner, "plan", goal | feedback, number=number, after=after)


def _reads_files(state: State, owner: NodeRun) -> bool:
    """Say whether a model will choose the agent's calls, and may choose ones that read files."""
    if (strategy := agent_of(state, owner).strategy) not in STRATEGIES or strategy == "direct":
        return False
    if owner.job.private and owner.agents[-1] in owner.job.private.offered:
        return False
    catalog, settings = catalog_of(state, owner), state.settings
    names = [name for name in FILE_TOOLS if catalog is None or name in catalog]
    if {*owner.agents} <= {"default", *settings.agents}:
        names = [name for name in names if settings.permits(owner.agents, name)]
    return any(allows(owner.job.spec.tools, name) for name in names)


def start_next_round(state: State, owner: NodeRun) -> bool:
    """Say whether the round that has ended calls for another. If so, start it or escalate."""
    group = owner.group
    steered = not owner.parent and bool(owner.job.steering)
    again = (group.again or steered) and not (owner.job.record.dry_run and owner.family.names)
    if not (group.remedy in ("replan", "rework") if group.remedy else again):
        return False
    if not (limit := _limit_reached(state, owner, steered)):
        cause = {"rework": "rejected", "replan": "failed", None: "surprised"}[group.remedy]
        feedback = {"cause": cause, "feedback": group.fault} if group.fault else {}
        if not feedback and (group.refused or any(owner.failures())):
            feedback = {"cause": "errors"}  # for repeats.py; the model has them as results
        group.next_round()
        owner.family.reusable = None
        ask_planner(state, owner, **feedback)
    elif owner.parent:
        endings.fail(state, owner, f'agent "{owner.path}": {limit}', escalates=True)
    else:
        endings.finish(state, owner.job, "escalate", limit)
    return True


def reopen_round(owner: NodeRun) -> list[NodeRun]:
    """Prepare a group for a resume, and return the children that must run again."""
    group = owner.group
    children = (child for child in owner.family.children if not child.state.superseded)
    current = [child for child in children if child.definition.round == group.round]
    unplanned = any(child.kind == "plan" and child.blocks for child in current)
    cut_short = unplanned and any(child.kind == "work" for child in current)
    group.resume(replan=cut_short)  # half a plan cannot be finished
    if unplanned and not cut_short:
        group.count_turn()
    # The output, the checks and the verdict are added afresh once the plan has ended.
    again = [c for c in current if c.blocks and c.kind not in ("output", "check", "evaluate")]
    return [] if cut_short else again


def _limit_reached(state: State, owner: NodeRun, steered: bool) -> str | None:
    """Return the message of the limit that forbids another round, if any."""
    group, agent = owner.group, agent_of(state, owner)
    if group.remedy == "rework" and group.reworks >= owner.job.spec.max_reworks:
        limit = f"the result is still rejected after {group.reworks} reworks (max_reworks)"
    elif group.remedy == "replan" and group.replans >= agent.max_replans:
        limit = f"the plan still fails after {group.replans} replans (max_replans)"
    elif group.steps >= agent.max_steps and not steered:
        limit = f"{agent.max_steps} turns did not reach the goal (max_steps)"
        calls = Counter(filter(None, (node.spec.action for node in owner.family.names.values())))
        for action, count in calls.most_common(1):
            limit += f", with {count} calls of {action}" if count > 1 else ""
    else:
        return None
    return f"{limit}: {group.fault}" if group.remedy else limit


def close_job(state: State, job: JobRun) -> None:
    """After a job's last round, add the nodes that judge it. Once those have passed, end it."""
    if job.root.group.closing or job.record.dry_run:
        add_learning(state, job)
        endings.finish(state, job, "succeed")
    else:
        _add_verdict(state, job)
        state.agenda.append(job.root)


def _add_verdict(state: State, job: JobRun) -> None:
    """Add the nodes that work out the job's output and check it, if it needs any."""
    root, spec = job.root, job.spec
    number, after = root.group.round + 1, []
    add = partial(add_runtime_node, state, root, number=number)
    root.group.close()
    state.touch(root)
    if spec.output is not None and _output_usable(job, uses := _names_in(spec.output)):
        after.append(add("output", {"value": spec.output}, uses=uses).path)
        root.group.take_output_from(after[0])
    elif has_handles(root.result):  # only a worker can put the job's output together
        id = job.nodes[root.group.result or ""].spec.id
        after.append(add("output", {"value": f"${{{{ {id} }}}}"}, uses=[id]).path)
        root.group.take_output_from(after[0])
    calls: dict[str, Json] = {}
    for index, check in enumerate(spec.checks):
        if action := check.action:
            label, uses = f"{number}.{index + 1}", _names_in(check.input)
            node = add("check", check.input, number=label, action=action, uses=uses, after=after)
            calls[str(index)] = node.path
    if spec.checks or spec.judged or spec.output_schema is not None:
        add("evaluate", {"calls": calls}, uses=["output"], after=[*after, *calls.values()])


def _names_in(value: Json) -> list[str]:
    return list(Reads().value(value).names)


def _output_usable(job: JobRun, names: list[str]) -> bool:
    """Say whether `output` can still give the result. If not, a later plan's last node does."""
    group, known = job.root.group, job.root.family.names
    named = [known[name] for name in names if name in known]
    unchanged = "vars" not in names and all(n.definition.round < group.round for n in named)
    return not any(node.blocks for node in named) and not (group.output_refused and unchanged)
