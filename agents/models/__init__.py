"""Calls to any server that speaks the OpenAI chat protocol."""
