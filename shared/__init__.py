"""Formats, settings and Redis access for all processes. It imports no other part of Pentabus."""
