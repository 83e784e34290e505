"""Run cases against an agent and score them. It may import the fleet and the layers below it."""
