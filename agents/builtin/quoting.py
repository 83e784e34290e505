"""Keep a value that a reference puts into a template or a command from becoming code."""

import re
import shlex

from pentabus.shared.errors import InputError
from pentabus.shared.references import Filled

_SHELL_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*"|(['"])""", re.DOTALL)
_SHELL_FORMS = {None: '"${}"', '"': "${{{}}}", "'": "'\"${}\"'"}  # by the quote that is open


def into_jinja(pieces: list[Filled]) -> str:
    return "".join(
        re.sub(r"\{(?=[{%#]|\Z)", "{{ '{' }}", text) if is_value else text
        for text, is_value in pieces
    )


def into_shell(pieces: list[Filled]) -> str:
    """Pass values in variables. The shell never parses those, even if we misjudge its quotes."""
    assignments: list[str] = []
    command = ""
    for text, is_value in pieces:
        if is_value and shlex.quote(text) != text:
            if re.search(r"(?<!<)<<(?!<)", command):
                raise InputError(
                    "a reference cannot put this text in a here-document; use write_file"
                )
            name = f"_{len(assignments) + 1}"
            assignments.append(f"{name}={shlex.quote(text)}; ")
            opened = next(filter(None, _SHELL_QUOTED.findall(command)), None)
            text = _SHELL_FORMS[opened].format(name)
        command += text
    return "".join(assignments) + command
