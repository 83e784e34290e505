"""Decide when memories are distilled: after a single job, or when a conversation pauses.

What the user says in a conversation is put by. At a pause it becomes the goal of a job of its own,
which only learns. A conversation has paused when it has been silent for a while, when its user
turns to something else, or when the process that served it closes.
"""

from collections.abc import Container
from dataclasses import replace

from pentabus.coordinator.scheduler import expansions
from pentabus.coordinator.scheduler.resources import budgets
from pentabus.coordinator.scheduler.runs import JobRun
from pentabus.coordinator.scheduler.state import State
from pentabus.shared.keys import tag_of
from pentabus.shared.messages import Private
from pentabus.shared.plan import JobSpec
from pentabus.shared.records import LEARNING, LESSON, UNLEARNT, JobRecord, Unlearnt
from pentabus.shared.values import shorten

_MOST_UNLEARNT = 8000  # characters; a conversation that never pauses is distilled in such parts
_FIELD = "unlearnt:"  # starts the names of these in the fleet's hash


def add_learning(state: State, job: JobRun) -> None:
    """A job is about to end well. Its `learn` node runs after that, so no result waits."""
    root, spec = job.root, job.spec
    if not _learns(state, job) or LEARNING in job.nodes:
        return
    if spec.learn == "only":
        expansions.add_runtime_node(state, root, "learn", {"goal": root.goal, "paused": True})
    elif not (root.group.round or "plan#1" in job.nodes):
        return
    elif _conversation_of(job) is None:
        expansions.add_runtime_node(state, root, "learn", {"goal": root.goal}, uses=["output"])
    else:
        put_by(state, job, spec.goal or "", first=True)


def put_by(state: State, job: JobRun, text: str, *, first: bool = False) -> None:
    """Keep what a user has said in a conversation, until that pauses."""
    user, agent, name = job.spec.user, job.spec.agent, _conversation_of(job)
    if not user or name is None or not _learns(state, job):
        return
    new = Unlearnt(user, agent, name)
    one = state.unlearnt.setdefault(user, {}).setdefault(_field(new), new)
    texts = one.said.get(job.id, "").splitlines()
    texts.insert(0 if first else len(texts), shorten(text, _MOST_UNLEARNT))
    one.said[job.id] = "\n".join(texts)
    one.at, one.private = state.now, _server_of(job)
    _store(state, one)
    if sum(map(len, one.said.values())) >= _MOST_UNLEARNT:
        _distil(state, one)


def note_arrival(state: State, job: JobRun) -> None:
    """A new goal should profit from its user's other conversations, so those have paused."""
    if job.spec.goal and _learns(state, job):
        for one in list(state.unlearnt.get(job.spec.user or "", {}).values()):
            moved_on = one.conversation != _conversation_of(job)
            if one.agent == job.spec.agent and (moved_on or _is_silent(state, one)):
                one.private = _server_of(job)
                _distil(state, one)


def distil_paused(state: State, closing: str | None = None) -> None:
    """Distil the silent conversations, and those of the process that serves the queue `closing`."""
    for one in _all(state):
        is_own = one.private is not None and one.private.queue == closing
        if is_own or (_is_silent(state, one) and _is_served(state, one.private)):
            _distil(state, one)
        elif state.now > one.at + state.settings.context.conversation_days * 86_400:
            _remove(state, one)


def drop_unlearnt(state: State, user: str | None, jobs: Container[str]) -> None:
    for one in _all(state):
        kept = {job: text for job, text in one.said.items() if job not in jobs}
        if one.user == user or not kept:
            _remove(state, one)
        elif kept != one.said:
            one.said = kept
            _store(state, one)


def restore_unlearnt(state: State, fleet: dict[str, str]) -> None:
    for name, text in fleet.items():
        if name.startswith(_FIELD):
            one = UNLEARNT.decode(text)
            state.unlearnt.setdefault(one.user, {})[name] = one


def _distil(state: State, one: Unlearnt) -> None:
    _remove(state, one)
    entry = f"{int(one.at * 1000)}-{state.serial()}"  # its memories date from when they were said
    spec = JobSpec(goal="\n".join(one.said.values()), user=one.user, agent=one.agent, learn="only")
    budget = budgets.allowed(state.settings.budget, None)
    record = JobRecord(LESSON + state.token(), entry, state.now, budget, checked=True)
    state.agenda.append(expansions.add_job(state, JobRun(record, spec, "{}", one.private)))


def _learns(state: State, job: JobRun) -> bool:
    spec, settings = job.spec, state.settings
    model = settings.models.get(expansions.agent_of(state, job.root).model)
    wanted = spec.user and spec.learn and spec.archive and not job.record.dry_run
    return bool(wanted and settings.memory.learn and (model is None or model.distils))


def _conversation_of(job: JobRun) -> str | None:
    """Histories that the caller keeps have no names, so all of a user's count as one."""
    return job.spec.conversation or ("" if job.spec.messages else None)


def _server_of(job: JobRun) -> Private | None:
    """A process that runs its own jobs may be the only one that knows their model."""
    if not (job.private and job.private.everything):
        return None
    agents = {name: one for name, one in job.private.agents.items() if name == job.spec.agent}
    return replace(job.private, tools=[], agents=agents)


def _is_served(state: State, private: Private | None) -> bool:
    workers = (w for w in state.workers if w.slots and "memory" in w.roles)
    if private is None:
        return not all(worker.private for worker in workers)
    return any(
        w.name == private.queue or (w.service and w.service == private.service) for w in workers
    )


def _is_silent(state: State, one: Unlearnt) -> bool:
    return state.now >= one.at + state.settings.memory.pause_seconds


def _all(state: State) -> list[Unlearnt]:
    return [one for own in state.unlearnt.values() for one in own.values()]


def _field(one: Unlearnt) -> str:
    return f"{_FIELD}{tag_of(one.user)}:{one.agent}:{one.conversation}"


def _store(state: State, one: Unlearnt) -> None:
    state.out.fleet[_field(one)] = UNLEARNT.encode(one).decode()


def _remove(state: State, one: Unlearnt) -> None:
    state.out.fleet[_field(one)] = None
    del state.unlearnt[one.user][_field(one)]
    if not state.unlearnt[one.user]:
        del state.unlearnt[one.user]
