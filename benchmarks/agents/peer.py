"""The task on pydantic-ai alone. As a script it runs one job."""

from pydantic_ai import Agent

from benchmarks.agents.task import MODEL, goal_of, step

agent = Agent(f"openai-chat:{MODEL}", tools=[step])

if __name__ == "__main__":
    print(agent.run_sync(goal_of(1)).output)
