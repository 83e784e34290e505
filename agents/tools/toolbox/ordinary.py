"""Turn the values of numpy and pandas, and of subclasses and other collections, into plain ones."""

import sys
from collections.abc import Iterable, Mapping, MappingView, Set
from datetime import date, datetime, timedelta
from typing import Any, NoReturn

from pydantic_core import to_json

from pentabus.shared.errors import InputError
from pentabus.shared.values import load


class ForeignError(InputError):
    """A value is of a type that cannot be written."""


def refuse(value: Any) -> NoReturn:
    raise ForeignError(f"it holds an object of the class {type(value).__name__}")


def ordinary(value: Any) -> Any:
    """Convert a value one level deep. A library that is not loaded made no value."""
    if pandas := sys.modules.get("pandas"):
        if value is pandas.NA or value is pandas.NaT:
            return None
        if isinstance(value, pandas.DataFrame | pandas.Series):
            labelled = any(value.index.names) or value.index.dtype.kind != "i"
            if isinstance(value, pandas.Series):
                return _without_gaps(value.to_dict() if labelled else value.tolist())
            return _without_gaps((value.reset_index() if labelled else value).to_dict("records"))
    if hasattr(value, "flat") and str(getattr(value, "dtype", "")).endswith("64[ns]"):
        value = value.astype(f"{value.dtype.kind}8[us]")  # numpy gives nanoseconds as a bare number
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, datetime):
        return datetime.combine(value.date(), value.timetz())
    if isinstance(value, str | bytes | int | float | date | timedelta):
        return load(to_json(value))
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Set) and not isinstance(value, MappingView):
        return set(value)
    return list(value) if isinstance(value, Iterable) else refuse(value)


def _without_gaps(value: Any) -> Any:
    """pandas marks a missing cell with NaN or NaT."""
    if isinstance(value, dict):
        return {key: _without_gaps(child) for key, child in value.items()}
    if isinstance(value, list):
        return [_without_gaps(child) for child in value]
    return None if isinstance(value, float | datetime) and value != value else value
