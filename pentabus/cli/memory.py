"""The `memory` command."""

import typer

commands = typer.Typer()
