"""Prevent injection: escape the values that `${{ }}` references put into Jinja, shell or SQL."""

import json
import re
import shlex
from contextlib import suppress

from pentabus.shared.errors import InputError
from pentabus.shared.plans.references import Filled

_SHELL_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*"|(['"])""", re.DOTALL)
_EXPANSIONS = {None: '"${}"', '"': "${{{}}}", "'": "'\"${}\"'"}  # by the quote that is open
# Matches a string, a quoted name or a comment, even one that is still open at the end of the text.
SQL_QUOTED = "|".join(
    (
        r"(?<!\w)[eE]'(?:[^'\\]|\\[\s\S]?|'')*+'?",
        *(f"{quote}[^{quote}]*+{quote}?" for quote in "'\"`"),
        r"--[^\r\n]*+",
        r"/\*[\s\S]*?(?:\*/|\Z)",
    )
)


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
            open_quote = next(filter(None, _SHELL_QUOTED.findall(command)), None)
            text = _EXPANSIONS[open_quote].format(name)
        command += text
    return "".join(assignments) + command


def into_sql(pieces: list[Filled]) -> str:
    """Write each value as a literal, or escape it if it stands inside quotes."""
    sql = ""
    for text, is_value in pieces:
        if is_value:
            # A NUL in the value's place shows which quote or comment is open there.
            quoted = re.findall(SQL_QUOTED, sql + "\0")
            open_quote = quoted[-1][0] if quoted and quoted[-1].endswith("\0") else ""
            code = re.sub(SQL_QUOTED, " ", sql)
            nested = any(q.startswith("/*") and "/*" in q[2:] for q in quoted)
            escapes = any(q[0] in "eE" for q in quoted)
            if "\0" in text or nested or escapes or re.search(r"\$\w*\$", code):
                raise InputError("a reference cannot put this text here in SQL; use plain quotes")
            if open_quote in ("-", "/"):
                text = " "  # in a comment
            elif open_quote:
                text = text.replace(open_quote, open_quote * 2)
            else:
                text = _sql_value(text)
                bracketed = text.startswith("(") and code.rstrip().endswith("(")
                text = f" {text[1:-1] if bracketed else text} "
        sql += text
    return sql


def _sql_value(text: str) -> str:
    """Write a value as an SQL literal. A list becomes `(a, b)`, for use with IN."""

    def literal(value: object) -> str:
        if isinstance(value, list):
            return ", ".join(map(literal, value)) or "NULL"
        if isinstance(value, dict):
            return sql_text(json.dumps(value, ensure_ascii=False))
        return sql_text(value) if isinstance(value, str) else json.dumps(value)

    if re.fullmatch(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?(e[-+][0-9]+)?|true|false|null", text):
        return text
    with suppress(ValueError, RecursionError):
        if text.startswith("["):
            return f"({literal(json.loads(text))})"
    return sql_text(text)


def sql_text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
