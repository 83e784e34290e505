"""Metrics and traces of committed events.

It reads the scheduler's state, and imports no storage.
"""
