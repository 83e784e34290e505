from typing import get_args

import pytest

from pentabus.coordinator.scheduler import transitions
from pentabus.coordinator.scheduler.runs import JobRun, NodeRun
from pentabus.coordinator.scheduler.transitions import TransitionError, move_job, move_node
from pentabus.shared.plan import JobSpec, Node
from pentabus.shared.records import NODE_DEF, JobRecord, NodeDef, NodeState
from pentabus.shared.result import JobStatus, NodeStatus


def test_an_illegal_transition_names_the_status_and_the_event():
    job = JobRun(JobRecord("j", "1-0", 0), JobSpec(), "{}", None)
    node = NodeRun(job, NodeDef("", Node(id="a", action="ls"), 0), NodeState("done"))
    with pytest.raises(TransitionError, match='is done, so "start" cannot happen'):
        move_node(node, "start")
    with pytest.raises(TransitionError, match='job j is running, so "resume" cannot happen'):
        move_job(job, "resume")
    assert (node.state.status, job.record.status) == ("done", "running")


def test_every_status_can_be_reached():
    assert {to for _, to in transitions.NODE_TRANSITIONS.values()} == set(get_args(NodeStatus))
    assert {to for _, to in transitions.JOB_TRANSITIONS.values()} == set(get_args(JobStatus))


@pytest.mark.parametrize(
    ("path", "kind"),
    [
        ("save~2", "work"),
        ("pages[0].fetch", "work"),
        ("plan#12", "plan"),
        ("writer.recall#1", "recall"),
        ("check#1.2~2", "check"),
        ("check#1.2.ls", "work"),
    ],
)
def test_a_node_that_was_stored_without_a_kind_gets_one(path, kind):
    stored = f'{{"path": "{path}", "node": {{"id": "a", "action": "ls"}}, "order": 1}}'
    assert NODE_DEF.decode(stored).kind == kind
