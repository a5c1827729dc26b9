"""Checks of single settings, with errors that say what is allowed."""

import datetime
import math
import re
from collections.abc import Collection, Hashable
from fractions import Fraction
from numbers import Integral, Real
from typing import Any

import numpy as np

from streamscale.errors import SettingsError, listing

_SECONDS = {"us": 1e-6, "ms": 1e-3, "s": 1, "min": 60, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_SECONDS |= {"H": 3600, "D": 86400, "W": 604800}  # pandas has these too. "M" would be ambiguous.
_DURATION = re.compile(r" *([0-9]+(?:\.[0-9]+)?) *(us|ms|s|min|m|h|d|w|H|D|W)")
_NUMPY_UNITS = ("W", "D", "h", "m", "s", "ms", "us", "ns")
_LONGEST_DURATION = 2**53

Duration = str | datetime.timedelta


def _refused(name: str, wanted: str, value: object) -> SettingsError:
    return SettingsError(f"{name} must be {wanted}, got {value!r}")


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise _refused(name, "True or False", value)
    return bool(value)


def positive(name: str, value: Any) -> float:
    if not _is_number(value) or value <= 0:
        raise _refused(name, "a number above 0", value)
    return float(value)


def non_negative(name: str, value: Any) -> float:
    if not _is_number(value) or value < 0:
        raise _refused(name, "a number of at least 0", value)
    return float(value)


def whole(name: str, value: Any, least: int, most: int = 2**62) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise _refused(name, f"a whole number of at least {least}", value)
    if int(value) > most:
        raise _refused(name, f"at most {most}", value)
    return int(value)


def is_duration(value: object) -> bool:
    """Tell whether a setting is meant as a duration, and not as a number of rows."""
    is_text = isinstance(value, str) and not value.replace(".", "").isdecimal()
    return is_text or isinstance(value, datetime.timedelta | np.timedelta64)


def duration(name: str, value: Any) -> int:
    """Return a duration in whole microseconds."""
    micros = 0
    if isinstance(value, str) and not _DURATION.sub("", value).strip():
        parts = _DURATION.findall(value)
        micros = sum(round(Fraction(n) * round(_SECONDS[unit] * 10**6)) for n, unit in parts)
    elif isinstance(value, datetime.timedelta):
        micros = value // datetime.timedelta(microseconds=1)
    elif isinstance(value, np.timedelta64) and np.datetime_data(value.dtype)[0] in _NUMPY_UNITS:
        micros = int(value.astype("timedelta64[us]").astype(np.int64))
    if not 0 < micros < _LONGEST_DURATION:
        raise _refused(name, "a duration above 0, such as '90s', '5min', '1h' or '7d'", value)
    return micros


def choice(name: str, value: object, options: Collection[str]) -> str:
    if not isinstance(value, str) or value not in options:
        raise _refused(name, f"one of {listing(options)}", value)
    return value


def interval(name: str, value: Any) -> tuple[float, float]:
    ends = list(value) if isinstance(value, tuple | list | np.ndarray) else []
    if len(ends) != 2 or not all(map(_is_number, ends)) or not 0 < ends[1] - ends[0] < math.inf:
        raise _refused(name, "two numbers, the smaller first", value)
    return float(ends[0]), float(ends[1])


def shares(name: str, percentiles: Any) -> tuple[float, float]:
    lower, upper = interval(name, percentiles)
    if lower < 0 or upper > 100:
        raise SettingsError(f"{name} must lie between 0 and 100, got {percentiles!r}")
    return lower / 100, upper / 100


def checked_columns(columns: Any, setting: str = "columns") -> tuple[Hashable, ...] | None:
    if columns is None:
        return None
    if isinstance(columns, str | bytes | set | frozenset) or not hasattr(columns, "__len__"):
        raise SettingsError(f"{setting} must be a list of names, got {columns!r}")
    names = [name.item() if isinstance(name, np.generic) else name for name in columns]
    if not names or not all(isinstance(name, Hashable) for name in names):
        raise SettingsError(f"{setting} must be a list of at least one name, got {columns!r}")
    if len(set(names)) < len(names):
        repeated = dict.fromkeys(name for name in names if names.count(name) > 1)
        raise SettingsError(f"{setting} lists {listing(repeated)} more than once")
    return tuple(names)
