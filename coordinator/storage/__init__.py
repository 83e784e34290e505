"""The leader's reads and commits. It may import Redis and the scheduler, but not telemetry."""
