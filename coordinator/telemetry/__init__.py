"""Metrics and traces of committed events. It may import the scheduler, but not storage."""
