"""Tokenizing, BM25 ranking and a goal's intent, without a model. It imports no other package."""
