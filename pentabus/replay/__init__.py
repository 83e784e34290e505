"""Replay or fork a job from its record. It imports the client and the workers, but no command."""
