"""Write a tool's result as JSON, within the limits. numpy and pandas become plain values."""

import re
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from pydantic_core import PydanticSerializationError, to_json

from pentabus.shared.errors import InputError
from pentabus.shared.limits import Limits
from pentabus.shared.values import Json, JsonText, load, nests_deeper

_MOST_DIGITS = 4300  # Python reads no longer number
_LONG_NUMBER = re.compile(rf"(?<![0-9])[0-9]{{{_MOST_DIGITS}}}")


def encode(value: Json, limits: Limits, what: str = "the output") -> JsonText:
    """Raise an InputError if the value is not JSON, or is past a limit."""
    try:
        text = _write(value)
    except PydanticSerializationError as error:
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
    try:
        return to_json(value, inf_nan_mode="null", fallback=_plain).decode()
    except PydanticSerializationError as error:
        try:  # pandas' missing date passes for a datetime, so the fallback never gets it
            cleaned = _without_gaps(value)
        except RecursionError:
            raise error from None
        return to_json(cleaned, inf_nan_mode="null", fallback=_plain).decode()


def _plain(value: Any) -> Json:
    """Convert what pydantic does not know. A library that is not loaded made no value."""
    if pandas := sys.modules.get("pandas"):
        if value is pandas.NA:
            return None
        if isinstance(value, pandas.DataFrame):
            labelled = any(value.index.names) or value.index.dtype.kind != "i"
            table = value.reset_index() if labelled else value
            return _without_gaps(table.to_dict("records"))
        if isinstance(value, pandas.Series):
            labelled = any(value.index.names) or value.index.dtype.kind != "i"
            return _without_gaps(value.to_dict() if labelled else value.tolist())
    if hasattr(value, "flat") and str(getattr(value, "dtype", "")).endswith("64[ns]"):
        value = value.astype(f"{value.dtype.kind}8[us]")  # numpy gives nanoseconds as a bare number
    if hasattr(value, "tolist"):
        return _without_gaps(value.tolist())
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Iterable):
        return list(value)
    raise PydanticSerializationError(f"Unable to serialize unknown type: {type(value)}")


def _without_gaps(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_gaps(child) for key, child in value.items()}
    if isinstance(value, list | tuple):
        return [_without_gaps(child) for child in value]
    return None if type(value).__name__ == "NaTType" else value
