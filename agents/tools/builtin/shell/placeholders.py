"""Keep an empty `.env` and `tools/` in the settings' folder for as long as `bash` may run.

The next start would load them, so the sandbox mounts over them, and a mount needs them to exist.
"""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from pentabus.shared.settings import Settings, make_ignored

_LIST = "placeholders"  # in the state folder: those that were made here. Commands share its lock


@contextmanager
def held(settings: Settings) -> Iterator[None]:
    with (make_ignored(settings.state_folder) / _LIST).open("a", buffering=1) as made:
        fcntl.flock(made, fcntl.LOCK_SH)
        with suppress(OSError):
            (settings.folder / "tools").mkdir()
            made.write("tools\n")
        with suppress(OSError):
            (settings.folder / ".env").touch(0o600, exist_ok=False)
            made.write(".env\n")
        yield


def remove(settings: Settings) -> None:
    """Remove those that are still empty, unless a command of another process is running."""
    with suppress(OSError), (settings.state_folder / _LIST).open("r+") as made:
        fcntl.flock(made, fcntl.LOCK_EX | fcntl.LOCK_NB)
        names, env = made.read().split(), settings.folder / ".env"
        made.truncate(0)
        with suppress(OSError):
            if ".env" in names and not env.stat().st_size:
                env.unlink()
        if "tools" in names:
            (settings.folder / "tools").rmdir()
