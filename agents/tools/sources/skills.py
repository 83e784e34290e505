"""Read a SKILL.md leniently, since skills are written for many clients with many parsers."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pentabus.agents.tools.builtin.files.decoding import decode
from pentabus.shared.documents import parse_document
from pentabus.shared.errors import InputError, SettingsError, ToolError
from pentabus.shared.limits import Limits

_FRONT_MATTER = re.compile(r"(?s)---[^\S\n]*\n(.*?)^[^\S\n]*---[^\S\n]*$", re.MULTILINE)
# Its value runs up to the next key that is indented no further.
_DESCRIPTION = re.compile(r"(?aims)^( *)description *[:：](.*?)(?=^(?:#|\1?[\w-]+[:：])|\Z)")


@dataclass(frozen=True, slots=True)
class Skill:
    description: str  # if the front matter gives none, the first line of the instructions
    instructions: str


def read_skill(path: Path, limits: Limits) -> Skill:
    """`path` is the file, or its folder."""
    file = path / "SKILL.md" if path.is_dir() else path
    try:
        text = decode(file.read_bytes()).strip()
    except (OSError, ToolError) as error:
        raise SettingsError(f"the skill {file}: {getattr(error, 'strerror', error)}") from None
    found = _FRONT_MATTER.match(text)
    body = text[found.end() :].strip() if found else text
    given = _description(found[1], limits) if found else ""
    return Skill(" ".join((given or body.partition("\n")[0].lstrip("# ")).split()), body)


def _description(front: str, limits: Limits) -> str:
    """Take it as YAML has it. Where that fails or would cut it short, take it as it is written."""
    keys = _DESCRIPTION.finditer(re.sub(r"[^\S\n]", " ", front))
    found = min(keys, key=lambda key: len(key[1]), default=None)
    written = found[2].strip() if found else ""
    if not written or written[0] in "\"'|>&*":  # any other is plain text, whatever it holds
        for document in (front, f"description: {written}"):
            with suppress(InputError):
                fields = parse_document(document.encode(), limits)
                if isinstance(fields, dict) and fields.get("description"):
                    return str(fields["description"])
    return written
