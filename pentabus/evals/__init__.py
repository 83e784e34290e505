"""Run cases against an agent and score them, for `pentabus eval`. It imports no command."""
