"""Prompt files, and prompt sections that roles share. It may import `models` and `findings`."""
