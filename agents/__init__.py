"""The worker loop and its handlers: Planner, Executor, Evaluator and Memory."""
