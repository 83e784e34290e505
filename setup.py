"""Find the packages. `coordinator/`, `agents/` and `shared/` install under `pentabus`.

At the top level, their names would collide with other packages and with users' own folders.
"""

from pathlib import Path

from setuptools import setup

FOLDERS = {"pentabus": "pentabus"} | {
    f"pentabus.{name}": name for name in ("coordinator", "agents", "shared")
}

setup(
    package_dir=FOLDERS,
    packages=[
        ".".join([package, *marker.parent.relative_to(folder).parts])
        for package, folder in FOLDERS.items()
        for marker in sorted(Path(folder).rglob("__init__.py"))
    ],
)
