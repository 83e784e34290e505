"""The Executor: resolve and check a node's input, wait for approval and locks, and call its tool.

It may import any other part of `agents` except the Planner, the Evaluator and `roles`.
"""
