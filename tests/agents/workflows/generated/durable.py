"""Run a program on the real scheduler, with a clock that jumps, and nothing kept between steps.

Each turn is a whole replay, in another process than the last one, with another hash seed.
"""

import os
import pickle
import subprocess
import sys
from heapq import heappop, heappush
from itertools import count, cycle

from pentabus import ToolError
from pentabus.coordinator.inbox import parse_entry
from pentabus.coordinator.storage.writes import commands_for
from pentabus.shared import messages as m
from pentabus.shared.limits import Limits
from pentabus.shared.values import dump
from tests.agents.workflows.generated.programs import double, interpret, work
from tests.coordinator.simulation.flows import take_turn
from tests.coordinator.simulation.world import KEYS, World
from tests.support.processes import ROOT

TOOLS = {tool.name: tool for tool in (work, double, interpret)}
START = 1000


class Replayers:
    def __init__(self, number):
        self._all = [
            subprocess.Popen(
                [sys.executable, "-m", __name__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                cwd=ROOT,
                env=os.environ | {"PYTHONHASHSEED": str(seed + 1)},
            )
            for seed in range(number)
        ]
        self._next = cycle(self._all)

    def __call__(self, *request):
        process = next(self._next)
        pickle.dump(request, process.stdin)
        process.stdin.flush()
        return pickle.load(process.stdout)

    def close(self):
        for process in self._all:
            process.communicate()


class Durable(World):
    goes_ahead = 0  # every turn is to be a whole replay
    catalog = {name: tool.spec for name, tool in TOOLS.items()}  # noqa: RUF012
    workers = (m.WorkerInfo("w", ["executor"], {"executor": 999, "executor:threads": 999}),)

    def __init__(self, seed, replay, outage=0):
        """With `outage`, a turn may wait up to so many seconds for a worker."""
        super().__init__(seed, jobs=0)
        self.now, self.ledger = START, []
        self._replay, self._outage = replay, outage
        self._due, self._order, self._started = [], count(), {}

    def run(self, given, events, cancel_at):
        plan = [{"id": "w", "action": "interpret", "input": given}]
        self.command(job=dump({"id": "j", "plan": plan, "archive": False}))
        for at, name, value in events:
            self._at(START + at, self.command, signal="j", name=name, value=dump(value))
        if cancel_at:
            self._at(START + cancel_at, self.command, cancel="j")
        while True:
            self._commit()
            if not self.live:
                result = self.snapshot("j").result()
                return result.status, result.output, sorted(self.ledger)
            if not (self.reports or self._work()):
                self._wait()

    def _at(self, at, action, *listed, **named):
        heappush(self._due, (at, next(self._order), action, listed, named))

    def _wait(self):
        times = [*(due[0] for due in self._due[:1]), self.scheduler.next_timer()]
        assert any(times), "the job is stuck"
        self.now = min(filter(None, times))
        while self._due and self._due[0][0] <= self.now:
            *_, action, listed, named = heappop(self._due)
            action(*listed, **named)

    def _commit(self):
        if self.random.random() < 0.2:
            self.take_over()
        for entry, fields in self.inbox:
            self.scheduler.command(entry, parse_entry(entry, fields, Limits()), self.now)
        for worker, text in self.reports:
            self.scheduler.receive(worker, m.MESSAGE.decode(text), self.now)
        self.inbox, self.reports = [], []
        self.scheduler.receive("", m.Lost("0"), self.now)  # a new leader looks at its nodes
        effects = self.scheduler.flush(self.now)
        for command, key, *words in commands_for(effects, KEYS, self.settings, self.now):
            self.write(command, key, words)
        for token in effects.revoked:
            if (attempt := self.attempts.get(token)) and not attempt.started:
                self.expire(attempt)
            elif token in self.spare:
                self.expire_spare(token)

    def _work(self):
        """Calls start before any turn is taken, as one that is asked for does in plain asyncio."""
        calls = [
            a for a in self.attempts.values() if a.assignment.node.action in ("work", "double")
        ]
        for attempt in calls:
            given = attempt.assignment.node.input
            if not attempt.started:
                attempt.started, self._started[attempt] = True, self.now
                self.send(attempt, m.Started(attempt.assignment.token, False))
                self._at(self.now + given["seconds"], self._end, attempt)
            elif attempt.stopping and given.get("stops"):
                self._end(attempt, m.Failed("stopped", cause="stopped"))
        turns = [a for a in self.attempts.values() if a not in calls and not a.asked]
        for attempt in [] if self.reports else turns:
            attempt.asked = True
            if self._outage and self.random.random() < 0.3:
                self._at(self.now + self.random.randrange(self._outage), self._turn, attempt)
            else:
                self._turn(attempt)
        return bool(self.reports)

    def _turn(self, attempt):
        if attempt.assignment.token in self.attempts:
            outcome = self._replay(attempt.assignment, self.snapshot("j"), self.now)
            assert not isinstance(outcome, m.Failed) or outcome.error == "gone", outcome.error
            self.report(attempt, outcome)

    def _end(self, attempt, outcome=None):
        if attempt.assignment.token not in self.attempts:
            return
        node, start = attempt.assignment.node, self._started[attempt]
        self.ledger.append((round(start - START), round(self.now - START), node.input["label"]))
        signature = (tool := TOOLS[node.action]).signature
        try:
            value = tool(**signature.receive(node.input, trusted=True))
            self.report(attempt, outcome or m.Done(signature.result.write(value, Limits())))
        except ToolError as error:
            self.report(attempt, m.Failed(str(error)))


if __name__ == "__main__":
    while sys.stdin.buffer.peek():
        pickle.dump(take_turn(interpret, *pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
        sys.stdout.flush()
