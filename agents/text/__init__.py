"""Words, BM25 ranking and what a goal asks for, all without a model.

It imports no other package.
"""
