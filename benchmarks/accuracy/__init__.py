"""How many everyday goals a real model gets right through Pentabus: see docs/evals.md."""
