"""The guarantees, checked from what workers do and what is committed."""

from collections import Counter, defaultdict
from itertools import combinations

from pentabus.coordinator.scheduler.runs import ENDED
from pentabus.shared.events import ENDINGS
from pentabus.shared.keys import Keys
from pentabus.shared.messages import Usage
from pentabus.shared.plans.workflows import EVENT, WAITS
from pentabus.shared.records import JOB_RECORD, NODE_STATE
from pentabus.shared.values import load
from tests.coordinator.simulation.jobs import CATALOG, RESOURCES

KEYS = Keys("sim")

TOLD = Usage(55, 5)  # what a call on credit uses


class Referee:
    def __init__(self, world):
        self.world = world
        self.events = Counter()
        self.starts, self.approvals = Counter(), Counter()
        self.losses = Counter()  # by node, without hand-backs
        self.done, self.ended = set(), set()
        self.refused = set()  # calls that failed with a known outcome; a resume may repeat them
        self.resumed = set()
        self.closed = set()  # nodes that have ended in any way
        self.claims = {}  # by token: what a started tool, and each group around it, has locked
        self.sent = Counter()  # events, by job
        self.forgetful = set()  # jobs in which a workflow has continued as new
        self.outputs = {}  # by node, as its worker reported it
        self.gone_ahead = Counter()  # starts that the Coordinator did not send, by kind
        self.steps = {}  # by token: those of them that the leader has yet to hear of
        self.fencing = 0
        self.calls = 0
        self.settled = 0  # calls on credit that were settled, and are not charged yet

    def note_outcome(self, assignment, outcome):
        if outcome.kind == "done":
            self.outputs[assignment.job, assignment.path] = outcome.output

    def check_start(self, attempt):
        assignment = attempt.assignment
        key = (assignment.job, assignment.path)
        if assignment.role == "memory":
            return
        assert key not in self.done, "a finished node ran again"
        self.starts[key] += key not in self.refused or assignment.job not in self.resumed
        self.refused.discard(key)
        if assignment.node.action == "pay":
            assert self.starts[key] <= 1 + self.approvals[key], "an effect started twice"
        assert self.approvals[key] or not assignment.node.approval, "it ran without approval"

        snapshot = self.world.snapshot(assignment.job)
        if undone := assignment.node.input.get("undoes"):
            running = (a for a in self.world.attempts.values() if a.started and not a.lingering)
            inputs = [a.assignment.node.input for a in running if a.assignment.node.action == "pay"]
            assert undone not in [one.get("key") for one in inputs], "an undo overtook its effect"
        assert snapshot.record.ended_at is None, "it started after its job had ended"
        claims, path = [], assignment.path
        if attempt.ahead:
            self.gone_ahead["step" if attempt.credit else "node"] += 1
            path = self.check_going_ahead(attempt, snapshot)
        while path:
            node = snapshot.nodes[path].definition
            for earlier in node.after or ():
                assert snapshot.nodes[earlier].state.status in ENDED, "it ran before a dependency"
            if node.node.for_each is None:
                claims += [
                    (lock.name, (assignment.job, path), lock.mode) for lock in node.node.locks
                ]
            path = node.parent
        claims += [(lock.name, (assignment.job, ""), lock.mode) for lock in snapshot.spec.locks]
        self.claims[assignment.token] = claims

    def check_going_ahead(self, attempt, snapshot):
        """Its dependencies may not be stored yet, nor a step itself. Return its parent's path."""
        own = attempt.assignment
        parent = own.path.rpartition(".")[0]
        if attempt.credit:
            assert not snapshot.nodes[parent].state.group.stopping, "it started after a cancel"
            self.steps[own.token] = own.job, own.path
            return parent
        for earlier in snapshot.nodes[own.path].definition.after:
            output = self.outputs.get((own.job, earlier)) or snapshot.nodes[earlier].output
            given = (own.values or {}).get(earlier.rpartition(".")[2], output)
            assert output and given == output, "it lacks the output of a dependency"
        return parent

    def check_recorded(self, messages):
        """The leader has committed these."""
        for message in messages:
            job, path = self.steps.pop(message.token, (None, None))
            if job and job not in self.forgetful:
                assert path in self.world.snapshot(job).nodes, "a call that started is not recorded"

    def check_turn(self, attempt, outcome):
        """A turn that was called off may have read a history that a resume has since changed."""
        changed = "no longer makes" in getattr(outcome, "error", "")
        assert attempt.stopping or not changed, f"a workflow's history is wrong: {outcome}"

    def check_step(self):
        """No two running tools are under conflicting holders of one lock."""
        running = defaultdict(list)
        for token in self.claims.keys() & self.world.attempts.keys():
            holders = defaultdict(dict)
            for name, holder, mode in self.claims[token]:
                if holders[name].get(holder) != "exclusive":
                    holders[name][holder] = mode
            for name, own in holders.items():
                running[name].append(own)
        for name, tools in running.items():
            if name in RESOURCES:
                outermost = {list(own)[-1] for own in tools}
                assert len(outermost) <= RESOURCES[name], "a lock has too many holders"
                continue
            for one, other in combinations(tools, 2):
                mine = [mode for holder, mode in one.items() if holder not in other]
                theirs = [mode for holder, mode in other.items() if holder not in one]
                clash = mine and theirs and "exclusive" in mine + theirs
                assert not clash, "a lock has too many holders"

    def check_commit(self, effects):
        for event in effects.events:
            key = (event.job, event.node)
            self.events[event.type] += 1
            if event.type.removeprefix("node.") in ENDED:
                self.closed.add(key)
            if event.type == "node.done":
                again = event.action in (*WAITS, "saga")  # after a resume, or in a new run
                assert again or key not in self.done, "two results were committed"
                assert event.preview != '"late"', "a void attempt committed"
                self.done.add(key)
                counts = event.action in CATALOG.keys() - {"saga"} and "plain" not in event.preview
                self.calls += counts and event.worker is not None
            elif event.type == "node.skipped" and "did not succeed" in event.text:
                earlier = (event.job, event.text.split('"')[1])
                assert earlier in self.closed, "it was skipped before its dependency had ended"
            elif event.type == "node.failed" and "it kills its worker" in event.text[:20]:
                assert self.losses[key] >= 3, "a hand-back was blamed on the node"
            elif event.type == "model.used" and event.data["estimated"]:
                assert event.data["prompt_tokens"], "a lost model call was not charged"
            elif event.type == "model.used" and Usage(**event.data) == TOLD:
                self.settled -= 1
            elif event.type == "node.approved":
                self.approvals[key] += 1
            elif event.type == "lock.granted":
                assert event.data["fencing"] > self.fencing, "a fencing number did not rise"
                self.fencing = event.data["fencing"]
            elif event.type in ENDINGS:
                assert event.job not in self.ended, "a job ended twice"
                self.ended.add(event.job)
            elif event.type == "job.resumed":
                self.ended.remove(event.job)
                self.resumed.add(event.job)
            elif event.type == "signal.received":
                self.sent[event.job] += 1
            elif event.type == "node.continued":
                self.forgetful.add(event.job)
                self.done = {k for k in self.done if "#" not in k[1] or k[0] != event.job}
            is_step = event.type == "plan.added" and ".step" in event.data[0]["node"]
            if event.type in ("plan.added", "lock.granted") and not is_step:  # see check_start
                assert event.job not in self.ended, "an ended job went on"
        for _, assignment in effects.published:
            going_on = assignment.job in self.ended and assignment.token not in effects.revoked
            assert assignment.role == "memory" or not going_on, "an ended job went on"

        hashes = self.world.hashes
        assert int(hashes[KEYS.variables].get(b"calls", 0)) == self.calls, "the counter is off"
        for job in self.world.scheduler.state.jobs.values():
            stored = hashes[KEYS.job(job.id)]
            assert stored[b"job"] == JOB_RECORD.encode(job.record), "a change was not stored"
            for path, node in job.nodes.items():
                text = stored.get(f"s:{path}".encode(), b"{}")
                assert text == NODE_STATE.encode(node.state), f"a change was not stored: {node}"
            if job.record.budget and job.record.usage:
                assert job.record.usage.tokens <= job.record.budget.tokens, "a budget was overspent"

    def check_end(self):
        world, state = self.world, self.world.scheduler.state
        assert not world.live and self.ended == set(world.ids), "a job is stuck"
        assert not world.hashes[KEYS.locks] and not state.locks.held(), "a lock leaked"
        assert not self.settled, "a call on credit was not charged once"
        assert not (state.jobs or state.attempts or state.strays or state.unfinished)
        assert not any(q.depth or q.unclaimed or q.running for q in state.queues.values())
        for id in world.ids:
            result = world.snapshot(id).result()
            assert all(node.status in ENDED for node in result.nodes.values()), "a node is stuck"
            assert result.ended and not result.waiting
            self.check_events(world.snapshot(id))

    def check_events(self, snapshot):
        """Every event is unread, or has gone to exactly one wait that was not dropped."""
        taken, came = load(snapshot.variables.get("event:go", "[0, 0]"))
        values = [snapshot.variables[f"event:go:{number}"] for number in range(taken, came)]
        for node in snapshot.nodes.values():
            if (node.action, node.state.status, node.state.dropped_at) == (EVENT, "done", None):
                values.append(node.output)
        id = snapshot.record.id
        assert len(values) == len(set(values)), "an event was read twice"
        assert len(values) == self.sent[id] or id in self.forgetful, "an event was lost"
