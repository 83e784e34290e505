"""The Memory worker: it recalls before a plan, learns from a result, and archives ended jobs.

It may import `archive`, `toolbox`, `models` and `text`, but no built-in tool or other handler.
"""
