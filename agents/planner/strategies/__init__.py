"""The strategies, listed in `registry.py`. They may import the rest of the Planner."""
