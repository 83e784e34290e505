"""A user's messages for a running agent. They wait in a job variable until a turn has had them."""

from pentabus.coordinator.inbox import Steer
from pentabus.coordinator.scheduler import endings
from pentabus.coordinator.scheduler.agents.learning import put_by
from pentabus.coordinator.scheduler.runs import STEERING, JobRun, NodeRun
from pentabus.coordinator.scheduler.state import State
from pentabus.shared.errors import InputError
from pentabus.shared.values import dump, shorten

_MOST_UNREAD = 100


def steer(state: State, job: JobRun, command: Steer) -> None:
    if not job.spec.goal or job.spec.learn == "only":
        raise InputError(f'the job "{job.id}" has no goal, so no agent would read a message')
    if job.ended:
        status = job.record.status
        remedy = "" if status == "done" else "; resume it, and send this one again"
        raise InputError(f'the job "{job.id}" is {status}, so it takes no more messages{remedy}')
    if len(unread := job.steering) >= _MOST_UNREAD:
        raise InputError(f"{_MOST_UNREAD} messages are unread, which is the most")
    _keep(state, job, [*unread, command.text])
    put_by(state, job, command.text)
    state.emit("job.steered", job, text=shorten(command.text, endings.PREVIEW))


def note_heard(state: State, planner: NodeRun) -> None:
    """A turn has ended well, so the messages that went out with it are in its transcript."""
    if heard := planner.owner.group.heard:
        _keep(state, planner.job, planner.job.steering[heard:])
        planner.owner.group.hear(0)


def _keep(state: State, job: JobRun, unread: list[str]) -> None:
    if unread:
        job.variables[STEERING] = state.out.variables[job, STEERING] = dump(unread)
    else:
        job.variables.pop(STEERING, None)
        state.out.variables[job, STEERING] = None
