"""Each of the ledger's checks can fail: doctor sound evidence, and see just that check complain."""

from dataclasses import replace

import pytest

from tests.chaos.__main__ import report
from tests.chaos.audit import CHECKS, Evidence, JobFacts, audit
from tests.chaos.driver import Phase, set_apart
from tests.chaos.ledger import Call, Ledger


def sound(holds=1, count=3):
    """Jobs of one call each, which take turns at a lock."""
    calls = [
        Call(f"c{i}", f"j{i}", "n", 10 * i, 10 * i + 5, i, key=f"k{i}", fencing=10 * i + 10)
        for i in range(count)
    ]
    for call in calls:
        call.holds = {"door": holds}
    jobs = {
        call.job: JobFacts(
            "done", 1, outputs={"n": call.id}, events=[("node.done", "n")], counter=1
        )
        for call in calls
    }
    return Evidence(calls, jobs, {"calls": count}, {"locks": 0})


def failing(evidence):
    return [name for name, found in audit(evidence).items() if found]


def with_zombie(*, fencing=5, frozen=(-4, 1)):
    """An earlier attempt at the first node is still running when its successor starts."""
    evidence = sound()
    zombie = replace(evidence.calls[0], id="zombie", pid=99, start=-5, end=2, fencing=fencing)
    evidence.calls.insert(0, zombie)
    evidence.freezes = [(99, *frozen)] if frozen else []
    return evidence


def again(evidence, **changes):
    """Add an earlier call of the first node, whose result was not committed."""
    earlier = replace(evidence.calls[0], id="early", start=-9, end=-8, fencing=1, **changes)
    evidence.calls.insert(0, earlier)


DOCTORED = [
    ("jobs stuck or missing", lambda e: setattr(e.jobs["j0"], "status", "running")),
    ("jobs stuck or missing", lambda e: e.jobs.update(gone=JobFacts("missing", 1))),
    ("jobs that ended wrongly", lambda e: setattr(e.jobs["j0"], "calls", 2)),
    ("jobs that ended wrongly", lambda e: setattr(e.jobs["j0"], "status", "cancelled")),
    ("jobs that ended wrongly", lambda e: setattr(e.jobs["j0"], "status", "failed")),
    ("jobs that ended wrongly", lambda e: e.jobs["j0"].errors.update(m="KeyError: 'x'")),
    ("results committed twice", lambda e: e.jobs["j0"].events.append(("node.done", "n"))),
    ("results committed twice", lambda e: e.jobs["j0"].outputs.update(n="c1")),
    ("results committed twice", lambda e: setattr(e.calls[1], "saw", "a replaced output")),
    ("effects started twice", lambda e: again(e, idempotent=False)),
    ("undos early or missing", lambda e: setattr(e.calls[0], "undoes", "n")),
    ("undos early or missing", lambda e: setattr(e.jobs["j0"], "calls", None)),
    ("idempotency keys unstable", lambda e: again(e, key="another")),
    ("idempotency keys unstable", lambda e: setattr(e.calls[1], "key", "k0")),
    ("locks held by two", lambda e: setattr(e.calls[0], "end", 11)),
    ("locks held by two", lambda e: vars(e.calls[0]).update(end=11, holds={"door": "shared"})),
    ("fencing numbers not rising", lambda e: setattr(e.calls[1], "fencing", 10)),
    ("fencing numbers not rising", lambda e: setattr(e.calls[1], "fencing", None)),
    ("locks, leases or entries leaked", lambda e: e.leftovers.update(locks=1)),
    ("counters not exact", lambda e: e.counters.update(calls=4)),
    ("counters not exact", lambda e: e.counters.update(tally=1)),
    ("counters not exact", lambda e: setattr(e.jobs["j0"], "counter", 0)),
]


@pytest.mark.parametrize(("check", "doctor"), DOCTORED)
def test_doctored_evidence_fails_its_check_and_no_other(check, doctor):
    evidence = sound()
    assert failing(evidence) == []
    doctor(evidence)
    assert failing(evidence) == [check]


def test_every_check_is_shown_to_fail():
    assert {check for check, _ in DOCTORED} == set(CHECKS)


@pytest.mark.parametrize(
    ("holds", "together", "allowed"), [("shared", 4, True), (3, 3, True), (3, 4, False)]
)
def test_shared_and_counted_locks_take_as_many_as_they_should(holds, together, allowed):
    evidence = sound(holds, together)
    for call in evidence.calls:
        call.end = 100
    assert failing(evidence) == ([] if allowed else ["locks held by two"])


def test_a_jobs_lock_is_held_between_its_calls_too():
    evidence = sound()
    evidence.calls.append(replace(evidence.calls[0], id="c", node="m", key="k", start=16, end=17))
    assert "locks held by two" in failing(evidence)


def test_only_a_frozen_outranked_and_refused_holder_may_overlap_with_the_next():
    assert failing(with_zombie()) == []
    assert failing(with_zombie(frozen=None)) == ["locks held by two"]
    assert failing(with_zombie(frozen=(-4, -3.9))) == ["locks held by two"]
    assert failing(with_zombie(fencing=15)) == ["locks held by two"]
    committed = with_zombie()
    committed.jobs["j0"].outputs["n"] = "zombie"
    assert failing(committed) == ["locks held by two"]


@pytest.mark.parametrize(("window", "excused"), [((-10, -7), True), ((-7, -6), False)])
def test_a_failover_excuses_only_what_began_while_the_replica_was_cut_off(window, excused):
    evidence = sound()
    again(evidence, idempotent=False)
    evidence.jobs["gone"] = JobFacts("missing", 1)
    losses = set_apart(evidence, {"gone": -9}, *window)
    assert losses["accepted jobs lost"] == losses["effects started twice"] == excused
    assert len(failing(evidence)) == (0 if excused else 2)


def test_the_ledger_shows_two_holders_unless_the_first_was_killed(tmp_path):
    ledger = Ledger(tmp_path)
    for pid in (1, 2, 3):
        call = {"id": f"c{pid}", "job": f"j{pid}", "node": "n", "pid": pid, "fencing": pid}
        ledger.write("start", holds={"door": 1}, **call)
        if pid == 1:
            ledger.write("killed", pid=pid)
    found = audit(Evidence(ledger.calls(), {}, {}))["locks held by two"]
    assert found == ["door was held at once by j2/n, j3/n"]


def test_a_violation_is_printed_and_gives_a_failing_exit_code(capsys):
    evidence = sound()
    assert report({"phase": Phase(violations=audit(evidence))}) == 0
    evidence.leftovers["locks"] = 2
    assert report({"phase": Phase(violations=audit(evidence))}) == 1
    assert "locks still has 2 entries" in capsys.readouterr().out
