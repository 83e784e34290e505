"""The task on pydantic-ai and DBOS. As a script it runs one job.

Its database is SQLite, which is its default, or the PostgreSQL that BENCHMARK_POSTGRES_URL names.
"""

import asyncio
import os

from dbos import DBOS
from pydantic_ai import Agent
from pydantic_ai.durable_exec.dbos import DBOSAgent
from pydantic_ai.usage import UsageLimits

from benchmarks.agents.task import MODEL, goal_of, step

_URL = os.environ.get("BENCHMARK_POSTGRES_URL") or "sqlite:///dbos.db"
DBOS(config={"name": "agents", "system_database_url": _URL, "log_level": "WARNING"})
# It is deprecated, but takes a third of the time of its successor, DBOSDurability.
agent = DBOSAgent(Agent(f"openai-chat:{MODEL}", name="a", tools=[DBOS.step()(step)]))


async def run(goal: str) -> str:
    return (await agent.run(goal, usage_limits=UsageLimits(request_limit=None))).output


DBOS.launch()

if __name__ == "__main__":
    print(asyncio.run(run(goal_of(1))))
    DBOS.destroy()
