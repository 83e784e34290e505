"""Keep the settings' secrets out of what tools give back."""

from pentabus.shared.settings import Settings
from pentabus.shared.values import Json, JsonText, dump, load

_SHORTEST = 8  # a stand-in key such as "none" is no secret, and a common word
_PUBLIC_HEADERS = ("accept", "content-type", "user-agent")


class Secrets:
    def __init__(self, settings: Settings) -> None:
        found = {model.api_key or "" for model in settings.models.values()}
        for host in settings.toolbox.hosts.values():
            for name, value in host.headers.items():
                if not name.lower().startswith(_PUBLIC_HEADERS):
                    found |= {value, value.strip().rpartition(" ")[2]}  # and without "Bearer "
        self._plain = sorted((s for s in found if len(s) >= _SHORTEST), key=len, reverse=True)
        self._escaped = [dump(secret)[1:-1] for secret in self._plain]

    def text(self, text: str) -> str:
        for secret in self._plain:
            text = text.replace(secret, "[secret]")
        return text

    def json(self, text: JsonText) -> JsonText:
        for secret in self._escaped:
            if secret in text:
                return dump(self._value(load(text)))
        return text

    def _value(self, value: Json) -> Json:
        if isinstance(value, dict):
            return {self.text(key): self._value(child) for key, child in value.items()}
        if isinstance(value, list):
            return [self._value(child) for child in value]
        return self.text(value) if isinstance(value, str) else value
