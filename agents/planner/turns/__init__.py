"""An agent's turns so far, and the guards and filters that its user has put on them.

The Planner, the Executor and the judge all read these. It may import `toolbox` and what is below.
"""
