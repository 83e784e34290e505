"""Replay recorded runs of right models, to see whether the runtime gets in their way."""
