"""Run a file of cases against an agent, and score it."""
