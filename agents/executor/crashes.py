"""Find the tools that have crashed an Executor, so that the next one runs them in quarantine.

When native code crashes a process, `faulthandler` writes the Python stack to a file. A tool whose
function is on such a stack is the culprit, and not merely a neighbour.
"""

import faulthandler
import inspect
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from pentabus.agents.tools.isolation import import_paths
from pentabus.agents.tools.toolbox import Tool
from pentabus.shared.errors import SettingsError
from pentabus.shared.redis.connection import log
from pentabus.shared.settings import Settings, make_ignored

_REMEMBERED_SECONDS = 24 * 3600
_FRAME = re.compile(r'File "(.+)", line \d+ in (\S+)')


def record_crashes(settings: Settings) -> None:
    """Have a crash of this process written down. In a read-only folder it goes to the log."""
    file = _file(settings)
    try:
        make_ignored(file.parent)
        if not _recent(file):
            file.write_text("")
        faulthandler.enable(file.open("a"), all_threads=False)
    except OSError:
        faulthandler.enable()


def crashing_tools(settings: Settings, tools: Iterable[Tool]) -> dict[str, str]:
    """Return the import path of each tool that has crashed lately, and is unchanged since."""
    file, found = _file(settings), dict[str, str]()
    frames = set(_FRAME.findall(file.read_text(errors="replace"))) if _recent(file) else ()
    for tool in tools if frames else ():
        code = getattr(inspect.unwrap(tool.function), "__code__", None)
        if not code or (_escaped(code.co_filename), _escaped(code.co_name)) not in frames:
            continue
        with suppress(OSError, SettingsError):  # another process could not import it
            if Path(code.co_filename).stat().st_mtime <= file.stat().st_mtime:
                found |= import_paths([tool], every=True)
                text = (
                    "the tool %s has crashed a worker (see %s), so it runs in a process of its own"
                )
                log.warning(text, tool.name, file)
    return found


def _file(settings: Settings) -> Path:
    return settings.state_folder / "crashes.log"


def _recent(file: Path) -> bool:
    return file.exists() and file.stat().st_mtime > time.time() - _REMEMBERED_SECONDS


def _escaped(text: str) -> str:
    return text.encode("ascii", "backslashreplace").decode()
