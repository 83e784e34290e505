"""Find and read the settings: `pentabus.yaml`, `tools/`, the environment and `.env`."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from pentabus.shared.documents import read_document
from pentabus.shared.errors import InputError, SettingsError
from pentabus.shared.limits import Limits
from pentabus.shared.plumbing.validation import validate
from pentabus.shared.providers import fill_address, url_of
from pentabus.shared.settings import ModelSettings, RedisSettings, Settings
from pentabus.shared.values import Json

_PLACEHOLDER = re.compile(r"\$(\$)?\{([A-Za-z_]\w*)(?::-([^}]*))?\}")


def load_settings(path: str | Path | None = None) -> Settings:
    """Read a settings file, or a folder's `pentabus.yaml` if it has one; by default, this folder's.

    The environment fills in what the file leaves out, and `.env` what the environment lacks.
    """
    given = Path(path or os.environ.get("PENTABUS_CONFIG") or ".").absolute()
    folder = given if given.is_dir() else given.parent
    names = (folder / "pentabus.yaml", folder / "pentabus.yml")
    file = next(filter(Path.exists, names), None) if given.is_dir() else given
    environment = _environment(folder)
    try:
        document = read_document(file, Limits()) if file else None
    except InputError as error:
        raise SettingsError(str(error)) from None
    try:
        settings = settings_from(_substitute(document or {}, environment), folder)
    except InputError as error:
        raise SettingsError(f"{file}: {error}") from None
    if file:
        for tool_file in sorted(folder.glob("tools/[!._]*")):
            if tool_file.suffix.lower() in (".yaml", ".yml", ".json"):
                settings.tools += _read_tools(tool_file, environment)
    _fill_from(environment, settings)
    settings._file = file
    return settings


def settings_from(document: Json, folder: Path) -> Settings:
    """Build settings from a document alone, with no file and no environment."""
    if isinstance(document, dict):  # a section whose lines are all commented out reads as null
        document = {key: section for key, section in document.items() if section is not None}
    settings = validate(Settings, document)
    settings._folder = folder
    return settings


def model_named(settings: Settings, name: str) -> ModelSettings:
    """Return that entry of `models`, or else the model of that name on the default server."""
    if name in settings.models:
        return settings.models[name]
    if default := settings.models.get("default"):
        server = {"base_url", "api_key", "server", "api"}
        model = ModelSettings(name=name, **default.model_dump(include=server, exclude_none=True))
        if url_of(model) == url_of(default):  # with no base_url, a name decides the provider
            return default if default.name == name else model
    fill_address(model := ModelSettings(name=name), _environment(settings.folder))
    return model


def _environment(folder: Path) -> dict[str, str]:
    return _read_dotenv(folder / ".env") | {k: v for k, v in os.environ.items() if v}


def _read_tools(file: Path, environment: Mapping[str, str]) -> list[dict[str, Json]]:
    """Read one entry of `tools`, a list of them, or such a list under `tools`."""
    try:
        document = read_document(file, Limits())
    except InputError as error:
        raise SettingsError(str(error)) from None
    if isinstance(document, dict):
        if "paths" in document or "components" in document:
            return []  # an OpenAPI document offers nothing until an entry names it
        document = document["tools"] if list(document) == ["tools"] else [document]
    try:
        entries = validate(Settings, {"tools": _substitute(document or [], environment)}).tools
    except InputError as error:
        raise SettingsError(f"{file}: {error}") from None
    return [entry | {"origin": f"tools/{file.name}"} for entry in entries]


def _read_dotenv(path: Path) -> dict[str, str]:
    if not path.is_file():
        return {}
    from dotenv import dotenv_values

    try:
        return {k: v for k, v in dotenv_values(path, encoding="utf-8-sig").items() if v}
    except UnicodeDecodeError:
        raise SettingsError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def _substitute(value: Json, environment: Mapping[str, str]) -> Json:
    """Fill in `${NAME}` and `${NAME:-default}`. `$${NAME}` stays as `${NAME}`."""

    def fill(found: re.Match[str]) -> str:
        escaped, name, default = found.groups()
        if escaped:
            return found[0][1:]
        if name not in environment and default is None:
            raise InputError(f"${{{name}}} is not set; export it, or put it in .env")
        return environment.get(name, default)

    if isinstance(value, dict):
        return {key: _substitute(child, environment) for key, child in value.items()}
    if isinstance(value, list):
        return [_substitute(child, environment) for child in value]
    return _PLACEHOLDER.sub(fill, value) if isinstance(value, str) else value


def _fill_from(environment: Mapping[str, str], settings: Settings) -> None:
    settings.redis.url = settings.redis.url or environment.get("PENTABUS_REDIS_URL")
    namespace = environment.get("PENTABUS_NAMESPACE")
    if namespace and "namespace" not in settings.redis.model_fields_set:
        try:
            settings.redis.namespace = validate(RedisSettings, {"namespace": namespace}).namespace
        except InputError as error:
            raise SettingsError(f"PENTABUS_NAMESPACE: {error}") from None
    settings.memory.url = settings.memory.url or environment.get("PENTABUS_DATABASE_URL")
    bash = settings.toolbox.bash
    if (
        environment.get("PENTABUS_REQUIRE_SANDBOX") == "yes"
        and "require_sandbox" not in bash.model_fields_set
    ):
        bash.require_sandbox = True
    if name := environment.get("PENTABUS_MODEL"):
        settings.models.setdefault("default", ModelSettings(name=name))
    for model in settings.models.values():
        fill_address(model, environment)
