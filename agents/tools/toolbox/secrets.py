"""A job's secrets. These and the settings' are redacted from the outputs and errors of tools."""

import re
from base64 import b64decode
from collections.abc import Iterator, Mapping
from contextlib import suppress
from urllib.parse import parse_qsl

from pentabus.agents.tools.toolbox.escapes import Finder
from pentabus.shared.errors import ToolError, suggest
from pentabus.shared.settings import Settings
from pentabus.shared.values import Json, JsonText, dump, load

_SHORTEST = 8  # a placeholder key such as "none" is a common word, and not a secret
_PUBLIC_HEADERS = ("accept", "content-type", "user-agent")
_SECRET_NAME = re.compile(r"(?i)key|token|secret|pass|credential|auth")


class _MissingError(ToolError, KeyError):
    __str__ = ToolError.__str__


class Secrets(Mapping[str, str]):
    def __init__(self, settings: Settings, own: Mapping[str, str] | None = None) -> None:
        self._own = own or {}
        found = {model.api_key or "" for model in settings.models.values()}
        if settings.toolbox.search:
            found.add(settings.toolbox.search.api_key)
        for host in settings.toolbox.hosts.values():
            found.add(host.webhook_secret or "")
            for name, value in host.headers.items():
                if not name.lower().startswith(_PUBLIC_HEADERS) and name not in host.public:
                    found |= {value, value.strip().rpartition(" ")[2]}  # and without "Bearer "
                    if value.startswith("Basic "):
                        with suppress(ValueError):
                            found.add(b64decode(value[6:]).decode().partition(":")[2])
        for entry in settings.tools:
            found |= {value for name, value in _named(entry) if _SECRET_NAME.search(name)}
        self._all = {secret for secret in found if len(secret) >= _SHORTEST} | {*self._own.values()}
        self._finder = Finder(self._all)

    def __getitem__(self, name: str) -> str:
        if name not in self._own:
            raise _MissingError(f'the job has no secret "{name}"{suggest(name, self._own)}')
        return self._own[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._own)

    def __len__(self) -> int:
        return len(self._own)

    def text(self, text: str) -> str:
        return self._finder.replace(text, "[secret]")

    def json(self, text: JsonText) -> JsonText:
        return dump(self._redact(load(text))) if self._finder.finds(text) else text

    def _redact(self, value: Json) -> Json:
        if isinstance(value, dict):
            return {self.text(key): self._redact(child) for key, child in value.items()}
        if isinstance(value, list):
            return [self._redact(child) for child in value]
        if type(value) is int and str(value) in self._all:
            return "[secret]"
        return self.text(value) if isinstance(value, str) else value


def _named(entry: dict[str, Json]) -> Iterator[tuple[str, str]]:
    """Yield the fixed values that an entry of `tools` sends. It has not been checked yet."""
    http = entry["http"] if isinstance(entry.get("http"), dict) else {}
    pairs = []
    for url in (http.get("url"), entry.get("mcp"), entry.get("openapi")):
        pairs += parse_qsl(url.partition("?")[2]) if isinstance(url, str) else []
    for fields in (entry.get("env"), http.get("query"), http.get("headers")):
        pairs += fields.items() if isinstance(fields, dict) else []
    for name, value in pairs:
        if not re.search(r"\{[\w-]+\}", text := str(value)):  # an argument's place
            yield from ((name, text), (name, text.removeprefix("Bearer ")))
