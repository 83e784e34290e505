"""`init` and `schema`: copy the starter project in `pentabus/starter/`, and write the schemas."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from typer import Argument

from pentabus.cli.command import Commands
from pentabus.schemas import SCHEMAS, write_schemas
from pentabus.shared.errors import InputError
from pentabus.terminal.io import say

_STARTER = Path(__file__).parents[2] / "starter"
_NEXT = """\
  pentabus run job.yaml      # a written plan, which needs no model
  cp .env.example .env       # then name your model there
  pentabus doctor
  pentabus chat"""

commands = Commands()


@commands.add()
def init(
    folder: Annotated[Path, Argument(metavar="NAME", help="The project's folder; . for this one.")],
) -> None:
    sources = {
        folder / str(file.relative_to(_STARTER)).replace("dot-", "."): file
        for file in sorted(_STARTER.rglob("*"))
        if file.is_file() and "__pycache__" not in file.parts
    }
    with _reporting_write_errors():
        wanted = [*sources, *(folder / "schemas" / name for name in SCHEMAS)]
        taken = [path for path in (*wanted, folder / "pentabus.yml") if path.exists()]
        # A fresh repository has these two, and the project runs without ours.
        if clashes := [str(path) for path in taken if path.name not in (".gitignore", "README.md")]:
            raise InputError(f"nothing was written, as it would replace {', '.join(clashes)}")
        for path in wanted:
            path.parent.mkdir(parents=True, exist_ok=True)
        for path, source in sources.items():
            if path not in taken:
                with path.open("xb") as file:
                    file.write(source.read_bytes())
        write_schemas(folder / "schemas")
    for path in wanted:
        say(f"{'kept ' if path in taken else 'wrote'} {path}")
    if folder / ".gitignore" in taken:
        say("\nAdd .env to your .gitignore: it will hold your API key.")
    move = "" if folder.samefile(".") else f"  cd {shlex.quote(str(folder))}\n"
    say(f"\nNext:\n{move}{_NEXT}")


@commands.add()
def schema(
    folder: Annotated[Path, Argument(metavar="FOLDER", help="Where to.")] = Path("schemas"),
) -> None:
    with _reporting_write_errors():
        write_schemas(folder)
    say("\n".join(f"wrote {folder / name}" for name in SCHEMAS))


@contextmanager
def _reporting_write_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{error.filename} cannot be written: {error.strerror}") from None
