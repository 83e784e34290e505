"""Re-export the SQL table `jobs` from `archive/schema.py`, so that older imports keep working."""

from pentabus.agents.archive.schema import jobs

__all__ = ["jobs"]
