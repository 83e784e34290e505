"""How well a real model chooses tools and plans, with Pentabus and without: see docs/evals.md."""
