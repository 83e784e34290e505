"""The released import path of the SQL tables. They are defined in `archive/schema.py`."""

from pentabus.agents.archive.schema import jobs

__all__ = ["jobs"]
