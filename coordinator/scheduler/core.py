"""The pure scheduler: messages and the time go in, effects come out. It does no I/O.

    inbox entry ------> commands.py --+
    worker's message -> attempts.py --+--> agenda --> advancing.py --> queues.py --> Effects
    periodic tick ----> watchdog.py --+

Each input changes `State` and puts the affected nodes on the agenda. `advancing.py` moves
each of them on, and `flush` publishes ready nodes and returns the `Effects` to commit.
"""

from collections import Counter
from collections.abc import Iterable
from heapq import heappop

from pentabus.coordinator.inbox import Command, Refuse, Submit
from pentabus.coordinator.scheduler import (
    advancing,
    agents,
    attempts,
    commands,
    endings,
    requests,
    time_skipping,
    watchdog,
)
from pentabus.coordinator.scheduler.effects import Effects
from pentabus.coordinator.scheduler.resources import budgets, dispatch, throttles
from pentabus.coordinator.scheduler.resources.rate_limits import RATE
from pentabus.coordinator.scheduler.runs import JobRun, NodeRun, relink
from pentabus.coordinator.scheduler.state import State
from pentabus.coordinator.scheduler.triggers import schedules
from pentabus.shared.catalog import Catalog, threads_of
from pentabus.shared.errors import InputError
from pentabus.shared.messages import ROLES, Message, WorkerInfo
from pentabus.shared.records import ROOT, Hold, Schedule
from pentabus.shared.settings import Settings
from pentabus.shared.snapshot import Snapshot
from pentabus.shared.values import Json, JsonText


class Scheduler:
    def __init__(self, settings: Settings, epoch: int) -> None:
        self.state = State(settings, epoch)
        self._refusals: dict[str, str] = {}  # by job: why it is to be refused when it comes again

    def restore_fleet(
        self, stored: Iterable[Hold], variables: dict[str, JsonText], fleet: dict[str, str]
    ) -> None:
        state = self.state
        state.variables = variables
        state.locks.fencing = int(fleet.get("fencing", 0))
        state.locks_changed = True
        state.rates = {k[5:]: RATE.decode(v) for k, v in fleet.items() if k.startswith("rate:")}
        budgets.restore_days(state, fleet)
        agents.restore_unlearnt(state, fleet)
        for hold in sorted(stored, key=lambda h: (h.fencing is None, h.fencing, h.place)):
            state.locks.add(hold)

    def restore_schedules(self, stored: Iterable[Schedule], jobs: dict[str, JsonText]) -> None:
        self.state.schedules = {one.name: one for one in stored if one.name in jobs}
        self.state.scheduled = jobs

    def restore_job(self, snapshot: Snapshot) -> None:
        """Load a stored job. Its nodes advance at the next call that is given the time."""
        self.state.suspect = snapshot.record.id
        job = self._load(snapshot)
        self.state.agenda.extend([job.root] if job.ended else job.nodes.values())

    def give_up(self, id: str, error: str, now: float) -> None:
        """Fail a job that has broken the scheduler, before any of its nodes advances again."""
        self.state.now, self.state.suspect = now, id
        if (job := self.state.jobs.get(id)) is None:  # it broke the commit that was to store it
            self._refusals[id] = error
        elif not job.ended:
            endings.finish(self.state, job, "fail", error)

    def _load(self, snapshot: Snapshot) -> JobRun:
        state, record = self.state, snapshot.record
        job = state.jobs[record.id] = JobRun(
            record, snapshot.spec, snapshot.inputs, snapshot.private
        )
        job.variables = snapshot.variables
        for stored in filter(None, (snapshot.root, *snapshot.nodes.values())):
            node = job.nodes[stored.definition.path] = NodeRun(job, stored.definition, stored.state)
            node.output = stored.output if node.state.status == "done" else None
            node.keep_details(stored.details)
            job.asking += node.state.asks_person
            if attempt := node.state.attempt:
                job.attempts += 1
                state.attempts[attempt.token] = node
                state.queues[attempt.queue].unclaimed[node] = None
                if attempt.worker:
                    state.queues[attempt.queue].claimed(node, attempt.worker)
                if attempt.reserved:
                    budgets.hold(state, job, attempt.reserved.most)
        for attempt in filter(None, (node.state.attempt for node in job.nodes.values())):
            if (following := state.attempts.get(attempt.then or "")) and following.state.attempt:
                # What comes next in a line is not in a queue, and takes no room there.
                state.queues[following.state.attempt.queue].unclaimed.pop(following, None)
        relink(job)
        done = (n for n in job.nodes.values() if n.state.status == "done" and n.owner.goal)
        for node in sorted(done, key=lambda node: node.state.ended_at or 0):
            agents.note_call(state, node, snapshot.nodes[node.path].input if node.parent else None)
        state.strays.update({stray.token: job for stray in record.strays or ()})
        state.unfinished += not job.ended
        if record.skipped is not None:
            state.skipping[job] = 0
        if record.note and job.root.state.status == "running":
            state.stalled[job] = None
        return job

    def command(
        self,
        entry: str,
        command: Command,
        now: float,
        *,
        retired: Snapshot | None = None,
        receipt: bool = False,
    ) -> None:
        """Carry out an inbox entry. `retired` is its job, if that is in Redis but not in memory."""
        state = self.state
        if isinstance(command, Submit) and command.job in self._refusals and not retired:
            command = Refuse(command.job, self._refusals.pop(command.job))
        error = command.error if isinstance(command, Refuse) and not command.was_job else None
        state.now = now
        if job := next((job for job in state.out.retired if job.id == command.job), None):
            state.out.retired.remove(job)  # it left memory in this batch, so Redis is behind
            state.jobs[job.id] = job
            state.agenda.append(job.root)
        reloaded = retired and command.job not in state.jobs and self._load(retired)
        try:
            commands.carry_out(state, entry, command)
        except InputError as refusal:
            error = str(refusal)
            state.emit("fleet.notice", None, text=f"inbox entry {entry} is refused: {error}")
        idle = reloaded and reloaded.ended and reloaded not in state.out.revived
        if reloaded and idle and state.jobs[reloaded.id] is reloaded:
            del state.jobs[reloaded.id]
        if receipt:
            state.out.receipts.append((entry, command.job, error))
        self._run_agenda()

    def receive(self, worker: str, message: Message, now: float) -> None:
        self.state.now = now
        attempts.receive(self.state, worker, message)
        self._run_agenda()

    def set_catalog(self, catalog: Catalog | None) -> None:
        state = self.state
        if state.catalog is None:
            state.agenda.extend(job.root for job in state.jobs.values() if not job.record.checked)
        state.catalog = catalog

    def set_workers(self, workers: list[WorkerInfo]) -> None:
        state = self.state
        if workers == state.workers:
            return
        moved = {w.name for w in workers if w.private and w.slots}
        moved ^= {w.name for w in state.workers if w.private and w.slots}
        gone = {w.name for w in state.workers if w.private} - {w.name for w in workers}
        state.out.deserted.update(gone, map(threads_of, gone))
        state.workers = workers
        for queue in state.queues.values():
            queue.slots = {}
        for worker in workers:
            for name, slots in worker.slots.items():
                state.queues[name].slots[worker.name] = slots
        for job in state.jobs.values() if moved else ():
            if job.private and (job.private.service or job.private.queue in moved):
                dispatch.reroute(state, job)

    def review(self, now: float) -> None:
        """Run the periodic checks. A check that changed something runs again."""
        state = self.state
        state.now = now
        throttles.serve(state)
        budgets.drop_past_days(state)
        agents.distil_paused(state)
        self._run_agenda()
        checks = watchdog.break_deadlock, watchdog.cancel_orphan, agents.end_stranded
        for check in (*checks, watchdog.skip_unserved_memory):
            while check(state):
                self._run_agenda()
        watchdog.note_unserved_queues(state)

    def fire(self, now: float) -> None:
        """Start the jobs of the schedules that are due."""
        self.state.now = now
        for entry, command in schedules.due(self.state):
            self.command(entry, command, now)

    def flush(self, now: float) -> Effects:
        """Fire timers, publish what workers can start, and return the effects to commit."""
        state = self.state
        state.now = now
        if state.skipping:
            self._run_agenda()
            time_skipping.skip(state)
        while state.timers and state.timers[0][0] <= now:
            _, id, path = heappop(state.timers)
            if job := state.jobs.get(id):
                state.agenda.append(job.nodes.get(path) or job.nodes[ROOT])
        for token, ask in list(state.reserving.items()):
            node = state.attempts[token]
            state.suspect = node.job.id
            if node.state.attempt:
                requests.answer(state, node, node.state.attempt, ask)
        self._run_agenda()
        for name, queue in state.queues.items():
            for node in list(queue.take()):  # credit depends on what is left in it
                state.suspect = node.job.id
                dispatch.publish(state, node, name)
        state.suspect = None
        effects, state.out = state.out, Effects()
        return effects

    def expects_outcomes(self) -> bool:
        """Say whether outcomes are likely soon: recent nodes were quick, and none is queued."""
        queues = self.state.queues.values()
        return not any(queue.depth or (queue.unclaimed and not queue.prefetch) for queue in queues)

    def next_timer(self) -> float | None:
        return self.state.timers[0][0] if self.state.timers else None

    def status(self) -> dict[str, Json]:
        """The data of a `fleet.status` event."""
        state = self.state
        roles = Counter(role for worker in state.workers for role in worker.roles)
        depths: Counter[str] = Counter()
        for name, queue in state.queues.items():
            depths[name.removesuffix(":threads")] += queue.depth + len(queue.unclaimed)
        return {
            "workers": {role: roles[role] for role in ROLES},
            "queues": {**dict.fromkeys(ROLES, 0), **+depths},
            "running": sum(queue.running.total() for queue in state.queues.values()),
            "jobs": state.unfinished,
            "locks": state.locks.held(),
            "tokens": state.spent.tokens,
            "usd": state.spent.usd,
            "unpriced": state.spent.unpriced,
        }

    def _run_agenda(self) -> None:
        state = self.state
        while state.agenda:
            node = state.agenda.popleft()
            state.suspect = node.job.id
            advancing.advance(state, node)
        state.suspect = None
