"""Warns of numbers such as -999, with which many instruments and surveys mark a missing value."""

from collections.abc import Hashable

import numpy as np

from streamscale.errors import listing, log
from streamscale.files.part import Part
from streamscale.files.wording import with_value

_NINES = [round(10.0**digits - step, 2) for digits in range(2, 8) for step in (1, 0.1, 0.01)]
_CODES = np.array([*_NINES, *(-code for code in _NINES), -9, -100, -200, -1000, -32767, -32768])
_FEWEST_OTHERS = 3


class SentinelWatch:
    def __init__(self) -> None:
        self._told: set[float] = set()
        self._ordinary: set[tuple[Hashable, float]] = set()  # Codes that are real values there.

    def check(self, part: Part) -> None:
        values, columns = part.batch.numbers, dict[float, list[Hashable]]()
        for ends in np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1):
            for index in np.flatnonzero(np.isin(ends, _CODES)).tolist():
                name, code = part.names[index], float(ends[index])
                if code in self._told or (name, code) in self._ordinary:
                    continue
                others = values[index][(values[index] != code) & ~np.isnan(values[index])]
                if len(others) < _FEWEST_OTHERS or others.min() == others.max():
                    continue
                if _stands_out(code, others.min(), others.max()):
                    columns.setdefault(code, []).append(name)
                else:
                    self._ordinary.add((name, code))
        for code, names in sorted(columns.items()):
            self._told.add(code)
            # Another column may have the number as a real value, above all if it is positive.
            places = [""] if code < 0 and len(names) > 1 else [f"{name}=" for name in names[:3]]
            flags = " ".join(with_value("--na", f"{place}{code:.10g}") for place in places)
            log.warning(
                "%s: %.10g is read as a number, though it lies far from the other values of %s; "
                "pass %s if it means missing",
                *(part.file.name, code, listing(names, 3), flags),
            )


def _stands_out(code: float, low: float, high: float) -> bool:
    """Tell whether a code lies further from the other values than they range, or is like -999
    among values that are never negative."""
    return max(low - code, code - high) > high - low or (low >= 0 and -code in _NINES)
