"""The Planner: take one turn of an agent, which ends in nodes to run or in a reply.

The Coordinator runs the nodes, and schedules the next turn. A turn needs nothing but the stored
Memos, so any worker can take one; what a worker keeps only saves it reading them again. Start
reading at `turn.py`.
It may import `turns`, `toolbox` and what is below them, but no other role.
"""
