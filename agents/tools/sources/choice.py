"""Choose among the tools that a service offers, and give them names that every model accepts."""

import logging
import re
from collections import Counter
from collections.abc import Collection
from zlib import crc32

from pydantic import Field

from pentabus.agents.tools.sources.parameters import Builder
from pentabus.agents.tools.toolbox.definition import Tool
from pentabus.shared.catalog import allows
from pentabus.shared.errors import InputError, SettingsError, suggest
from pentabus.shared.plan import Several
from pentabus.shared.plumbing.validation import Strict
from pentabus.shared.values import Json

_LONGEST_NAME = 64
_log = logging.getLogger("pentabus")


class Choice(Strict):
    only: Several[str] | None = None
    prefix: str = ""
    options: dict[str, dict[str, Json]] = Field(default_factory=dict)  # by a name or a pattern

    def check(self, offered: Collection[str]) -> None:
        """Refuse a pattern that matches nothing: an approval under a misspelt name is none."""
        for pattern in (*(self.only or ()), *self.options):
            if not any(allows([pattern], name) for name in offered):
                raise InputError(f'it offers no tool "{pattern}"{suggest(pattern, offered)}')

    def build(self, builders: dict[str, Builder]) -> list[Tool]:
        tools = []
        for name, own_name in _tool_names(builders, self.prefix).items():
            if not allows(self.only, name):
                continue
            options = {"name": own_name}
            for pattern, more in self.options.items():
                if allows([pattern], name):
                    options |= more
            try:
                tools.append(builders[name](options))
            except SettingsError:  # the operator's options are at fault
                raise
            except InputError as error:
                if name in (self.only or ()):
                    raise InputError(f'tool "{name}": {error}') from None
                _log.warning('the tool "%s" is left out: %s', name, error)
        return tools


def in_ascii(text: str) -> str:
    if text.isascii():
        return text
    from anyascii import anyascii

    return anyascii(text)


def _tool_names(names: Collection[str], prefix: str) -> dict[str, str]:
    """Names that would come out alike get a checksum, so none depends on their order."""
    plain = {name: _plain(prefix + name) for name in names}
    uses = Counter(plain.values())
    for name, made in plain.items():
        if uses[made] > 1 and made != prefix + name:
            plain[name] = f"{made[: _LONGEST_NAME - 9]}_{crc32(name.encode()):08x}"
    return plain


def _plain(name: str) -> str:
    name = re.sub(r"[^\w.-]+", "_", in_ascii(name))
    return re.sub(r"^(?![A-Za-z_])", "_", name)[:_LONGEST_NAME]
