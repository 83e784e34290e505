"""Tools: `toolbox` defines and calls one, `builtin` has the product's own, `sources` collects a
worker's, and `isolation` runs a call in a process of its own.
"""
