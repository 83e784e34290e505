"""Replay or fork a job from its record. It may import the fleet, the client and the workers."""
