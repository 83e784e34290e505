"""Other ways in: `chat`, `rpc` and `mcp`."""

import typer

commands = typer.Typer()
