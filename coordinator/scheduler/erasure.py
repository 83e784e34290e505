"""Delete jobs from Redis. One in memory is cancelled, and goes when its calls have ended."""

from pentabus.coordinator.inbox import Erase
from pentabus.coordinator.scheduler import agents, endings
from pentabus.coordinator.scheduler.resources import dispatch
from pentabus.coordinator.scheduler.runs import JobRun
from pentabus.coordinator.scheduler.state import State
from pentabus.shared.records import LEARNING


def erase(state: State, command: Erase) -> None:
    ids = set(command.jobs)
    if command.user:
        ids.update(job.id for job in state.jobs.values() if job.spec.user == command.user)
    agents.drop_unlearnt(state, command.user, ids)
    for id in sorted(ids):
        if job := state.jobs.get(id):
            _stop(state, job)
        else:
            state.out.erased.append(id)


def _stop(state: State, job: JobRun) -> None:
    job.record.deleted, job.spec.webhook = True, None
    state.touch_job(job)
    if not job.ended:
        endings.finish(state, job, "cancel", "it is being deleted")
    if learner := job.nodes.get(LEARNING):
        endings.cancel(state, [learner])
    if archiver := job.archiver:  # one that has started must finish, or it might write later
        dispatch.unqueue(state, archiver)
        if (attempt := archiver.state.attempt) and attempt.worker is None:
            endings.signal_stop(state, archiver)
    state.agenda.append(job.root)
