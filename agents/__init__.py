"""The worker loop and its handlers: Planner, Executor, Evaluator, Memory.

It imports only `shared`.
"""
