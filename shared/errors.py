"""Errors, sorted by who must act, and the wording they share."""

from collections.abc import Iterable
from difflib import get_close_matches


class PentabusError(Exception):
    """A fault whose message is all that a person needs: it is shown without a traceback."""


class InputError(PentabusError):
    """A job, a plan or an argument is wrong. Its author, a person or a model, must fix it."""


class SettingsError(InputError):
    """The settings are wrong or incomplete. The operator must fix them."""


class ToolError(PentabusError):
    """A tool refused or could not do its work. The message goes word for word to the Planner."""


class UnknownOutcomeError(ToolError):
    """A call was sent and its answer lost. As after a timeout, a repeat needs approval."""


class ModelError(PentabusError):
    """A model could not be reached, or gave no usable reply."""


class BarredError(PentabusError):
    """A user's guard or filter stops the job, which escalates."""


class BusError(PentabusError):
    """Redis cannot be reached or refuses a command. A write's outcome is then unknown."""


class UnknownJobError(InputError):
    """Neither Redis nor the archive holds a job with this id."""


class IdTakenError(InputError):
    """A different job was submitted under this id. The message says nothing about that job."""

    def __str__(self) -> str:
        return f'the id "{self.args[0]}" belongs to a different job; give this one another id'


def suggest(name: str, known: Iterable[str]) -> str:
    """Return the end of a message about an unknown name: the nearest one, or some valid ones."""
    names = {option.lower(): option for option in known}
    if nearest := get_close_matches(name[:100].lower(), names, n=1):
        return f'; did you mean "{names[nearest[0]]}"?'
    if not names:
        return ""
    listed = sorted(names.values())
    return f"; choose from {', '.join(listed[:20])}{', ...' if len(listed) > 20 else ''}"


def describe(error: BaseException) -> str:
    """Return an exception as one message. Any but a PentabusError is prefixed with its type."""
    text = str(error)
    if not isinstance(error, PentabusError):
        text = f"{type(error).__name__}: {text}" if text else type(error).__name__
    return text.encode(errors="backslashreplace").decode()
