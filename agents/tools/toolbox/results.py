"""Write a tool's result as JSON, within the limits. numpy and pandas become plain values."""

import re
from collections.abc import Iterator
from contextlib import suppress

from pydantic_core import PydanticSerializationError, to_json

from pentabus.agents.tools.toolbox.exact import BINARY, Packer, Readable
from pentabus.agents.tools.toolbox.ordinary import ForeignError, ordinary, refuse
from pentabus.shared.errors import InputError
from pentabus.shared.limits import Limits
from pentabus.shared.values import Json, JsonText, load, nests_deeper

_MOST_DIGITS = 4300  # Python reads no longer number
_LONG_NUMBER = re.compile(rf"(?<![0-9])[0-9]{{{_MOST_DIGITS}}}")


def encode(value: Json, limits: Limits, what: str = "the output") -> JsonText:
    """Raise an InputError if the value is not JSON, or is past a limit."""
    try:
        text = _write(value)
    except RecursionError:
        raise InputError(limits.exceeded(f"{what} nests too deeply", "nesting")) from None
    except (PydanticSerializationError, ForeignError) as error:
        if "depth exceeded" in str(error):
            raise InputError(limits.exceeded(f"{what} nests too deeply", "nesting")) from None
        raise InputError(f"{what} is not JSON: {error}") from None
    if len(text) * 4 > limits.output_bytes and (size := len(text.encode())) > limits.output_bytes:
        raise InputError(limits.exceeded(f"{what} has {size:,} bytes", "output_bytes"))
    if len(text) >= _MOST_DIGITS and text[0] != '"' and _LONG_NUMBER.search(text):
        try:
            load(text)
        except ValueError:
            digits = f"{_MOST_DIGITS:,} digits or more"
            raise InputError(f"{what} has a number of {digits}; give it as text") from None
    if len(text) > limits.nesting and text.count("[") + text.count("{") > limits.nesting:
        with suppress(ValueError):  # too deep even to be read back
            if not nests_deeper(load(text), limits.nesting):
                return text
        raise InputError(limits.exceeded(f"{what} nests too deeply", "nesting"))
    return text


def _write(value: Json) -> JsonText:
    value = list(value) if isinstance(value, Iterator) else value
    with suppress(PydanticSerializationError, UnicodeError):
        return to_json(value, inf_nan_mode="null", fallback=ordinary).decode()
    # Half a character stops it. So does pandas' missing date, which passes for a datetime.
    packer = Packer(lambda odd: refuse(odd) if isinstance(odd, Iterator) else ordinary(odd))
    packed = packer.pack(value)
    mended = (readable := Readable(packer.classes)).unpack(packed)
    if BINARY in readable.lost:
        raise ForeignError(f"it holds {BINARY}")
    return to_json(mended, inf_nan_mode="null", fallback=ordinary).decode()
