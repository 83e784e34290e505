"""The task's tool, for a standing fleet."""

from benchmarks.agents import task
from pentabus import tool

step = tool(task.step)
