"""Set a project up and check it: `init`, `schema` and `doctor`."""

import typer

commands = typer.Typer()
