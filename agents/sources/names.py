"""Turn the names that a service gives its tools into names that every model's API accepts."""

import re
from collections import Counter
from collections.abc import Collection
from zlib import crc32

_LONGEST = 64


def in_ascii(text: str) -> str:
    if text.isascii():
        return text
    from anyascii import anyascii

    return anyascii(text)


def tool_names(names: Collection[str], prefix: str) -> dict[str, str]:
    """Names that would come out alike get a checksum, so none depends on their order."""
    plain = {name: _plain(prefix + name) for name in names}
    uses = Counter(plain.values())
    for name, made in plain.items():
        if uses[made] > 1 and made != prefix + name:
            plain[name] = f"{made[: _LONGEST - 9]}_{crc32(name.encode()):08x}"
    return plain


def _plain(name: str) -> str:
    name = re.sub(r"[^\w.-]+", "_", in_ascii(name))
    return re.sub(r"^(?![A-Za-z_])", "_", name)[:_LONGEST]
