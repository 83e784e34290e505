"""Pentabus beside its peers, and against its own targets. Start with `benchmarks/run --help`."""
