"""What all processes have in common: formats, settings and Redis. It imports nothing of theirs."""
