"""The ways to take a turn, listed in `registry.py`. They may import the rest of the Planner."""
