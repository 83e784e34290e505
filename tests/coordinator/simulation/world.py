"""A seeded world around the pure scheduler: a bus in memory, workers, operators and faults.

The bus keeps only what the scheduler's own commands write, so a new leader knows no more than it
would from Redis. It is harsher than Redis: it repeats messages, and it delivers those of attempts
whose tokens are void.
"""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from random import Random

from pentabus.agents.runtime.line import Line
from pentabus.coordinator.inbox import parse_entry
from pentabus.coordinator.scheduler.core import Scheduler
from pentabus.coordinator.storage.writes import commands_for
from pentabus.shared import messages as m
from pentabus.shared.configuration import settings_from
from pentabus.shared.keys import Keys
from pentabus.shared.plan import Node
from pentabus.shared.records import HOLD
from pentabus.shared.snapshot import Snapshot
from pentabus.shared.values import dump
from tests.coordinator.simulation.flows import saga, take_turn
from tests.coordinator.simulation.jobs import CATALOG, RESOURCES, random_job, random_plan
from tests.coordinator.simulation.referee import TOLD, Referee

KEYS = Keys("sim")
WORKERS = [m.WorkerInfo(name, list(m.ROLES), dict.fromkeys(m.ROLES, 3)) for name in ("w1", "w2")]
CALL = m.Usage(60, 40)


@dataclass(eq=False)
class Attempt:
    assignment: m.Assignment
    worker: str
    started: bool = False
    stopping: bool = False
    lingering: bool = False
    asked: int = 0
    told: int = 0
    waiting: m.Ask | None = None
    reply: m.Response | None = None
    plan: list = field(default_factory=list)
    line: Line | None = None
    kept: list | None = None  # the workflow's code, in a line of its steps
    ahead: bool = False  # the Coordinator did not send it
    credit: str | None = None  # for such a step, the token of its turn


class World:
    catalog, workers = CATALOG, WORKERS
    goes_ahead = 0.9  # how often a worker does, where it may

    def __init__(self, seed, jobs=12):
        self.random = Random(seed)
        self.settings = settings_from({"resources": RESOURCES}, None)
        self.now = 1000.0
        self.hashes, self.live = defaultdict(dict), set()
        self.inbox, self.reports, self.history = [], [], []
        self.attempts = {}  # by token, while the token is good
        self.spare = set()  # the good tokens of attempts that come later in a line
        self.twins = {}  # by token: what a second worker that read the same turn would report
        self.void = []  # attempts that have lost their token, and may not know
        self.unsent = [random_job(self.random, f"j{number}") for number in range(jobs)]
        self.ids, self.serial = [], 0
        self.referee = Referee(self)
        self.take_over()

    def run(self):
        actions = [self.work] * 12 + [self.coordinate] * 6 + [self.submit, self.decide]
        faults = [
            self.lose,
            self.hand_back,
            self.repeat,
            self.wake_late,
            self.crash,
            self.interfere,
        ]
        for _ in range(600):
            self.random.choice(faults if self.random.random() < 0.1 else actions)()
            self.referee.check_step()
        for _ in range(20_000):
            if not (self.live or self.inbox or self.unsent):
                break
            self.random.choice(actions)()
            self.referee.check_step()
        self.referee.check_end()

    def snapshot(self, id):
        fields = self.hashes[KEYS.job(id)]
        return Snapshot.decode(fields, self.hashes[KEYS.job_variables(id)]) if fields else None

    # The Coordinator

    def take_over(self):
        self.serial += 1
        self.scheduler = scheduler = Scheduler(self.settings, self.serial)
        variables, fleet = (
            {name.decode(): value.decode() for name, value in self.hashes[key].items()}
            for key in (KEYS.variables, KEYS.fleet)
        )
        scheduler.restore_fleet(
            map(HOLD.decode, self.hashes[KEYS.locks].values()), variables, fleet
        )
        for id in sorted(self.live):
            scheduler.restore_job(self.snapshot(id))
        scheduler.set_catalog(self.catalog)
        scheduler.set_workers(list(self.workers))

    def decide_batch(self):
        self.now += self.random.random() / 10
        inbox, reports = self.inbox[:1], self.reports[: self.random.randint(1, 8)]
        for entry, fields in inbox:
            command = parse_entry(entry, fields, self.settings.limits)
            retired = None if command.job in self.live else self.snapshot(command.job)
            self.scheduler.command(entry, command, self.now, retired=retired)
        for worker, text in reports:
            self.scheduler.receive(worker, m.MESSAGE.decode(text), self.now)
        if self.random.random() < 0.3:
            self.scheduler.review(self.now)
        return self.scheduler.flush(self.now), len(inbox), len(reports)

    def crash(self):
        self.decide_batch()
        self.take_over()

    def coordinate(self):
        effects, commands, reports = self.decide_batch()
        heard = [m.MESSAGE.decode(text) for _, text in self.reports[:reports]]
        del self.inbox[:commands], self.reports[:reports]
        for command, key, *words in commands_for(effects, KEYS, self.settings, self.now):
            self.write(command, key, words)
        for token in effects.revoked:
            if (attempt := self.attempts.get(token)) and not attempt.started:
                self.expire(attempt)
            elif token in self.spare:
                self.expire_spare(token)
        self.referee.check_commit(effects)
        self.referee.check_recorded(heard)

    def write(self, command, key, words):
        raw = [word if isinstance(word, bytes) else str(word).encode() for word in words]
        if command == "HSET":
            self.hashes[key].update(zip(raw[::2], raw[1::2], strict=True))
        elif command == "HDEL":
            for name in raw:
                self.hashes[key].pop(name, None)
        elif command == "SADD":
            self.live.update(words)
        elif command == "SREM":
            self.live.difference_update(words)
        elif command == "XADD" and words[1] == "node":
            assignment = m.ASSIGNMENT.decode(words[2])
            worker = self.random.choice(self.workers).name
            self.attempts[assignment.token] = attempt = Attempt(assignment, worker)
            attempt.line, attempt.kept = Line(assignment), [] if assignment.steps else None
            self.spare.update(later.token for later in assignment.then or ())
        elif command == "XADD" and words[1] == "signal":
            signal = m.SIGNAL.decode(words[2])
            if (attempt := self.attempts.get(signal.token)) is None:
                return
            if isinstance(signal, m.Stop):
                attempt.stopping = True
            elif attempt.waiting and attempt.waiting.seq == signal.seq:
                attempt.waiting, attempt.reply = None, signal

    # Workers

    def send(self, attempt, message):
        self.reports.append((attempt.worker, m.MESSAGE.encode(message)))
        self.history.append(self.reports[-1])

    def report(self, attempt, outcome):
        own = attempt.assignment
        del self.attempts[own.token]
        self.referee.note_outcome(own, outcome)
        tired = attempt.stopping or self.random.random() >= self.goes_ahead
        if tired or not (found := attempt.line.go_on(own, outcome, self.now)):
            self.send(attempt, m.Report(own.token, outcome))
            return
        message, assignment = found
        self.send(attempt, message)
        following = Attempt(assignment, attempt.worker, line=attempt.line, kept=attempt.kept)
        following.ahead = True
        if isinstance(message, m.Turned):
            self.spare.add(own.token)
            following.credit = own.token
        elif assignment.token in self.spare:
            self.spare.remove(assignment.token)
        else:
            return
        self.attempts[assignment.token] = following
        if self.random.random() < 0.08:
            self.interfere()
        while self.attempts.get(assignment.token) is following and self.random.random() < 0.6:
            self.work(following)  # it is quicker than the Coordinator

    def ask(self, attempt, request):
        attempt.asked += 1
        attempt.waiting = m.Ask(attempt.assignment.token, attempt.asked, request)
        self.send(attempt, attempt.waiting)

    def work(self, attempt=None):
        if not self.attempts:
            return
        attempt = attempt or self.random.choice(list(self.attempts.values()))
        if attempt.lingering:
            self.expire(attempt)
        elif not attempt.started:
            self.begin(attempt)
        elif "key" in attempt.assignment.node.input and self.random.random() < 0.9:
            return  # a workflow's payment is slow, also to stop
        elif attempt.stopping and self.random.random() < 0.7:
            self.report(attempt, m.Failed("stopped", cause="stopped"))
        elif attempt.waiting:
            self.send(attempt, attempt.waiting)
        elif attempt.reply and attempt.reply.error:
            self.report(attempt, m.Failed(attempt.reply.error))
        else:
            getattr(self, f"as_{attempt.assignment.role}")(attempt)

    def begin(self, attempt):
        assignment = attempt.assignment
        node = assignment.node
        approval = not assignment.approved and (assignment.doubt or node.approval) and "ask"
        claims = [m.Claim(lock.name, lock.mode == "shared") for lock in node.locks]
        digest = node.id[-1] if node.action == "pay" and assignment.repeats else None
        if assignment.flow:
            self.take_turn(attempt)
        elif node.for_each is not None:
            self.report(attempt, m.Expand(items=[dump(item) for item in node.for_each]))
        elif (
            assignment.role == "executor" and not assignment.trusted and self.random.random() < 0.04
        ):
            self.report(attempt, m.Skipped("when is false"))
        elif digest and assignment.repeats == "ask":
            self.report(attempt, m.Wait(input="{}", digest=digest))
        elif approval or (claims and not assignment.locked):
            self.report(attempt, m.Wait(claims, approval or None, input="{}"))
        elif node.plan:
            self.report(attempt, m.Expand(node.plan))
        elif node.action == "saga":
            self.take_turn(attempt)
        elif attempt.credit and attempt.credit not in self.spare:
            self.expire(attempt, handed_back=True)
        else:
            attempt.started = True
            self.referee.check_start(attempt)
            started = m.Started(assignment.token, node.action != "pay", node.retry or 0)
            self.send(attempt, replace(started, digest=digest))

    def take_turn(self, attempt):
        assignment = attempt.assignment
        kept = attempt.kept if assignment.flow else None
        outcome = take_turn(saga, assignment, self.snapshot(assignment.job), self.now, kept)
        self.referee.check_turn(attempt, outcome)
        if assignment.steps and not attempt.ahead:
            self.twins[assignment.token] = m.MESSAGE.encode(m.Report(assignment.token, outcome))
        self.report(attempt, outcome)

    def as_executor(self, attempt):
        token, luck = attempt.assignment.token, self.random.random()
        if attempt.assignment.node.action == "think" and attempt.asked < 2:
            self.ask(attempt, m.Settle(m.Usage(50, 9)) if attempt.asked else m.Reserve("m", CALL))
        elif luck < 0.08:
            self.referee.refused.add((attempt.assignment.job, attempt.assignment.path))
            self.report(attempt, m.Failed("it broke", retryable=True))
        elif luck < 0.12:
            attempt.lingering = True
            self.send(attempt, m.Report(token, m.Failed("too slow", True, "timeout"), lingers=True))
        elif luck < 0.85 and (attempt.ahead or attempt.assignment.then):
            self.report(attempt, m.Done(dump(f"plain {token}")))
        else:
            self.report(attempt, m.Done(dump(token), [m.Write("fleet", "calls", "incr", "1")]))

    def as_planner(self, attempt):
        if attempt.assignment.credit and attempt.told < 2:
            attempt.told += 1
            request = m.Reserve("m", CALL) if attempt.told == 1 else m.Settle(TOLD)
            self.referee.settled += attempt.told == 2
            self.send(attempt, m.Tell(attempt.assignment.token, attempt.told, request))
        elif not attempt.plan:
            plan = random_plan(self.random, f"p{attempt.assignment.token}_")
            attempt.plan = [Node.model_validate(node) for node in plan]
            early = [
                n for n in attempt.plan if n.action == "read" and not (n.depends_on or n.input)
            ]
            if early:
                self.ask(attempt, m.AddNodes(early))
        elif self.random.random() < 0.1:
            self.report(attempt, m.Failed("the stream died", cause="rejected"))
        else:
            self.report(attempt, m.Expand(attempt.plan))

    def as_evaluator(self, attempt):
        rejected = self.random.random() < 0.3
        self.report(attempt, m.Failed("not good", cause="rejected") if rejected else m.Done())

    def as_memory(self, attempt):
        self.report(attempt, m.Failed("disk full") if self.random.random() < 0.05 else m.Done())

    # Operators

    def command(self, **fields):
        self.serial += 1
        self.inbox.append((f"{self.serial}-0", {k.encode(): v.encode() for k, v in fields.items()}))

    def submit(self):
        if self.unsent:
            job = self.unsent.pop()
            self.ids.append(job["id"])
            for _ in range(self.random.choice([1, 1, 2])):
                self.command(job=dump(job))

    def decide(self):
        if self.live and not self.inbox:
            id = self.random.choice(sorted(self.live))
            if self.random.random() < 0.2:
                to = self.random.choice([id, id, self.random.choice(self.ids)])
                self.command(signal=to, name="go", value=str(self.serial))
            for waiting in self.snapshot(id).result().waiting:
                verdict = "approve" if self.random.random() < 0.8 else "reject"
                self.command(**{verdict: id, "node": waiting.node})

    def interfere(self):
        if self.ids:
            in_lines = [one.assignment.job for one in self.attempts.values() if one.ahead]
            id = self.random.choice(in_lines or self.ids)
            force = {"force": "1"} if self.random.random() < 0.3 else {}
            for command in self.random.choice([["cancel"], ["resume"], ["cancel", "resume"]]):
                self.command(**{command: id}, **force)

    # Faults

    def expire(self, attempt, handed_back=False):
        assignment = attempt.assignment
        del self.attempts[assignment.token]
        self.void.append(attempt)
        self.referee.losses[assignment.job, assignment.path] += not handed_back
        lost = m.Lost(assignment.token, handed_back=handed_back)
        self.reports.append(("", m.MESSAGE.encode(lost)))

    def expire_spare(self, token):
        self.spare.remove(token)
        self.reports.append(("", m.MESSAGE.encode(m.Lost(token))))

    def hand_back(self):
        """Every worker is told to stop."""
        for attempt in list(self.attempts.values()) if self.random.random() < 0.5 else ():
            self.expire(attempt, handed_back=not attempt.lingering)

    def lose(self):
        if twins := sorted(self.spare & self.twins.keys()):
            self.spare.remove(twins[0])
            self.reports.append(("w2", self.twins[twins[0]]))
        elif self.spare and self.random.random() < 0.2:
            self.expire_spare(self.random.choice(sorted(self.spare)))
        elif self.attempts:
            self.expire(self.random.choice(list(self.attempts.values())))

    def repeat(self):
        if self.history:
            self.reports.append(self.random.choice(self.history[-30:]))

    def wake_late(self):
        for attempt in self.void[-3:]:
            late = m.Done('"late"', [m.Write("fleet", "calls", "incr", "1000")])
            self.send(attempt, m.Report(attempt.assignment.token, late))
