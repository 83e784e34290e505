"""The Evaluator: test a job's output with its schema, its checks, and then a model as judge.

It may import `turns` and what is below it, but no other role.
"""
