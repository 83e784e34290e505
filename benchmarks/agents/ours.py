"""The task on Pentabus. As a script it runs one job."""

from benchmarks.agents.task import MODEL, goal_of, step
from pentabus import Agent

agent: Agent[str] = Agent([step], model=MODEL)

if __name__ == "__main__":
    print(agent.run(goal_of(1)).output)
