"""The `dashboard` command."""

import typer

commands = typer.Typer()
