"""Import the user's modules that the settings name, and list the files that hold them."""

import importlib
import os
import sys
import traceback
from functools import reduce
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from pentabus.shared.errors import SettingsError, describe, suggest
from pentabus.shared.settings import Settings


def import_object(path: str, settings: Settings) -> Any:
    """Return what `package.module.name` or `package.module:name` names."""
    name, _, attributes = path.rpartition(":" if ":" in path else ".")
    if not name or not attributes:
        raise SettingsError(f'"{path}" is not an import path; write module.name or module:name')
    module = import_module(name, settings.folder)
    try:
        return reduce(getattr, attributes.split("."), module)
    except AttributeError:
        known = suggest(attributes, (key for key in vars(module) if not key.startswith("_")))
        raise SettingsError(f'the module "{name}" has no "{attributes}"{known}') from None


def import_module(path: str, base: Path) -> ModuleType:
    """Import `tools.weather` or `tools/weather.py`, from the folder `base` or as installed."""
    name = path.removeprefix("./").removesuffix(".py").strip("/").replace("/", ".")
    folder = str(base)
    if folder not in sys.path:
        sys.path.append(folder)  # last, so that a user's csv.py cannot replace a library
    importlib.invalidate_caches()
    try:
        _prefer_folder(name.partition(".")[0], folder)
        return importlib.import_module(name)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            known = suggest(name, (file.stem for file in base.glob("*.py")))
            raise SettingsError(f'there is no module "{path}" in {folder}{known}') from None
        frames = traceback.extract_tb(error.__traceback__)
        own = [f for f in frames if f.name == "<module>" and f.filename.startswith(folder)]
        where = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
        missing = isinstance(error, ModuleNotFoundError)
        fix = f"; install its package in Pentabus's environment, {sys.prefix}" if missing else ""
        raise SettingsError(f'cannot import "{path}"{where}: {describe(error)}{fix}') from error


def defines_tools(settings: Settings, real: Path) -> bool:
    """Say whether a file is, or would become, part of the code or the tools that are loaded."""

    def normalized(path: Path) -> str:  # some file systems ignore letter case
        return f"{os.path.realpath(settings.folder / path)}/".lower()

    return any(normalized(real).startswith(normalized(file)) for file in code_paths(settings))


def code_paths(settings: Settings) -> list[Path]:
    """List the paths, relative to the settings' folder, that tools may be loaded from."""
    words = " ".join(settings.code()).split()  # these include the script that a command runs
    files = [Path(word) for word in words if (settings.folder / word[:255]).is_file()]
    documents = (str(entry.get("openapi") or "") for entry in settings.tools)
    files += [Path(document) for document in documents if document and "://" not in document]
    for name in settings.imports():
        stem = Path(name.removesuffix(".py").replace(".", "/").replace(":", "/").lstrip("/"))
        files += [stem, *(Path(f"{module}.py") for module in (stem, *stem.parents))]
        files += [package / "__init__.py" for package in stem.parents[:-1]]
    return files


def _prefer_folder(name: str, folder: str) -> None:
    """Load the folder's own module, even if one of that name was imported from elsewhere."""
    spec = PathFinder.find_spec(name, [folder])
    if spec is None or spec.loader is None or name == "pentabus":
        return
    if name in sys.stdlib_module_names:
        raise SettingsError("Python has a module of that name; rename yours")
    if getattr(sys.modules.get(name), "__file__", None) == spec.origin:
        return
    for loaded in [key for key in sys.modules if key.partition(".")[0] == name]:
        del sys.modules[loaded]
    sys.modules[name] = module_from_spec(spec)
    try:
        spec.loader.exec_module(sys.modules[name])
    except BaseException:
        del sys.modules[name]
        raise
