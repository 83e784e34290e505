"""Decide whether the code that a folder's settings name may run, and remember the answer."""

import hashlib
import logging
import os
import sys
from contextlib import suppress
from pathlib import Path

from pentabus.shared.settings import Settings

_log = logging.getLogger("pentabus")


def settle(settings: Settings, answer: bool | None = None) -> bool:
    """Decide by `answer`, the environment, a saved answer or a prompt, in that order.

    With no terminal to ask on, the code is trusted. Untrusted code is removed from the settings.
    """
    if not (code := settings.code()):
        return answer is not False
    if answer is None and (given := os.environ.get("PENTABUS_TRUST")):
        answer = given.lower() in ("yes", "true", "1")
    record, kept = _answer_file(settings.folder), ""
    if answer is None:
        with suppress(OSError):
            answer = record.read_bytes().startswith(b"yes ")
            kept = f", or delete {record} to be asked again"
    if answer is None:
        answer = _ask(settings.folder, code, record) if os.isatty(0) and os.isatty(2) else True
    if not answer:
        settings.drop_code()
        if not os.environ.get("PENTABUS_SUPERVISED"):
            _log.warning(
                "%s is not trusted, so its code is left out; pass --trust%s", settings.folder, kept
            )
    return answer


def _ask(folder: Path, code: list[str], record: Path) -> bool:
    lines = [f"The settings in {folder} would run this as you:", *(f"  {item}" for item in code)]
    for line in lines:
        print(line if line.isprintable() else ascii(line), file=sys.stderr)
    print("Trust this folder? [y/N] ", end="", file=sys.stderr, flush=True)
    typed = sys.stdin.readline()
    answer = typed.strip().lower() in ("y", "yes")
    if typed:  # do not save the end of input as an answer
        try:
            record.parent.mkdir(parents=True, exist_ok=True)
            record.write_bytes((b"yes " if answer else b"no ") + bytes(folder.resolve()) + b"\n")
        except OSError as error:
            _log.warning("the answer cannot be kept in %s: %s", record.parent, error.strerror)
    return answer


def _answer_file(folder: Path) -> Path:
    """Answers are saved outside the project, so that it cannot mark itself trusted."""
    state = Path(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state"))  # noqa: PTH111
    return state / "pentabus/trust" / hashlib.sha256(bytes(folder.resolve())).hexdigest()[:32]
