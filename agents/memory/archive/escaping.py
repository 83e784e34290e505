"""Make text fit for a column of any database."""


def plain(text: str) -> str:
    """Escape NUL, which PostgreSQL cannot store, and lone surrogates, which no database can."""
    return text.replace("\0", "\\0").encode(errors="backslashreplace").decode()
