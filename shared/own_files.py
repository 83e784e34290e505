"""The folder that holds what one user's served jobs write. It is those jobs' `workspace`.

It lies under `.pentabus`, which no tool may enter, so the jobs of other users cannot reach it.
"""

import os
import re
import shutil
from hashlib import sha256
from pathlib import Path

OWN_FOLDERS = ".pentabus/files"


def own_folder(user: str) -> str:
    """The digest keeps similar names apart, also on a file system that ignores letter case."""
    readable = re.sub(r"[^\w@.-]", "_", user[:40])
    return f"{OWN_FOLDERS}/{readable}-{sha256(user.encode()).hexdigest()[:24]}"


def is_placeholder(path: Path) -> bool:
    """Say whether it is the empty file over which `bash` mounts one of the team's files."""
    try:
        status = path.lstat()
    except OSError:
        return False
    return not (status.st_size or status.st_mode & 0o777)


def erase_files(workspace: Path, user: str) -> int:
    """Delete a user's folder, and return how many files it had."""
    top, count = workspace / own_folder(user), 0
    if not top.exists():
        return 0
    top.chmod(0o700)
    for folder, folders, names in os.walk(top):
        count += sum(not is_placeholder(Path(folder, name)) for name in names)
        for inner in (Path(folder, name) for name in folders):
            if not inner.is_symlink():
                inner.chmod(0o700)  # a command may have made it read-only
    shutil.rmtree(top)
    return count
