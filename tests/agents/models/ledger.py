"""Call the client with a ledger in the Coordinator's place."""

from contextlib import asynccontextmanager
from pathlib import Path

from pentabus.agents.attempt import Spending
from pentabus.agents.models.client import ModelCall, complete
from pentabus.shared.configuration import settings_from
from pentabus.shared.plumbing.clients import Clients


class Ledger:
    origin = "n", 1
    stand_in = None
    clients = Clients(most_idle=0)

    def __init__(self, budget=None):
        self.reserved, self.settled, self.notes = [], [], []
        self._budget = budget
        self.lessons = {}

    async def budget(self):
        return self._budget

    async def read_lessons(self, name):
        return self.lessons.get(name)

    async def write_lessons(self, name, lessons, seconds):
        self.lessons[name] = lessons

    def emit(self, type, text=None, data=None):
        self.notes.append(text)

    @asynccontextmanager
    async def spend(self, reserve):
        self.reserved.append(reserve)
        self.settled.append(Spending(reserve.most))
        yield self.settled[-1]


def configured(model, others=None, **options):
    return settings_from(
        {"models": {"default": model.settings | options, **(others or {})}}, Path()
    )


async def say(settings, ledger=None, schema=None, prompt="Hello, in JSON"):
    call = ModelCall("default", [{"role": "user", "content": prompt}], 0.3, schema)
    return (await complete(ledger or Ledger(), settings, call)).text
