"""Stops at numbers such as -999, with which many instruments and surveys mark a missing value.

Only the sure cases count. A price of 99.99, or -9 among other negative numbers, is data.
"""

from collections import Counter
from collections.abc import Hashable

import numpy as np

from streamscale.arrays import Floats
from streamscale.errors import DataError, listing
from streamscale.files.part import Part
from streamscale.files.wording import with_value

_NEGATIVE_NINES = [round(step - 10.0**n, 2) for n in range(2, 8) for step in (1, 0.1, 0.01)]
_POSITIVE_NINES = [round(10.0**n - step, 1) for n in range(3, 8) for step in (1, 0.1)]
_CODES = np.array([*_NEGATIVE_NINES, *_POSITIVE_NINES, -9, -200, -32767, -32768])
_FEWEST_OTHERS = 3
_ENOUGH_ROWS = 100_000  # After so many, the verdict need not wait for the end of the data.


class SentinelWatch:
    """Judges by all rows so far, so that the borders of batches and files do not matter."""

    def __init__(self) -> None:
        self._names: list[Hashable] = []
        self._n_rows = 0
        # For each column, the range of the numbers that are no codes, and up to a few, their count.
        self._lows, self._highs, self._n_others = np.empty(0), np.empty(0), np.empty(0)
        self._counts = Counter[tuple[int, float]]()  # By the column's index and the code.
        self._files: dict[float, str] = {}  # The first file that had each code.

    def add(self, part: Part) -> None:
        values, n_new = part.batch.numbers, len(part.names) - len(self._names)
        self._names, self._n_rows = part.names, self._n_rows + part.batch.n_rows
        lows, highs = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
        n_others = np.pad(self._n_others, (0, n_new))
        few = np.flatnonzero(n_others < _FEWEST_OTHERS)
        n_others[few] += (~np.isnan(values[few])).sum(axis=1)
        for index in np.flatnonzero(np.isin(lows, _CODES) | np.isin(highs, _CODES)).tolist():
            others = self._without_codes(index, values[index], part.file.name)
            lows[index], highs[index] = np.fmin.reduce(others), np.fmax.reduce(others)
            if index in few:
                n_others[index] -= np.isnan(others).sum() - np.isnan(values[index]).sum()
        self._lows = np.fmin(np.append(self._lows, [np.nan] * n_new), lows)
        self._highs = np.fmax(np.append(self._highs, [np.nan] * n_new), highs)
        self._n_others = n_others
        if self._n_rows >= _ENOUGH_ROWS:
            self.check()

    def _without_codes(self, index: int, values: Floats, file_name: str) -> Floats:
        is_code = np.isin(values, _CODES)
        for code, count in zip(*np.unique(values[is_code], return_counts=True), strict=True):
            self._counts[index, float(code)] += int(count)
            self._files.setdefault(float(code), file_name)
        return np.where(is_code, np.nan, values)

    def check(self) -> None:
        columns: dict[float, list[Hashable]] = {}
        for (index, code), count in sorted(self._counts.items()):
            has_others = self._n_others[index] >= _FEWEST_OTHERS
            if has_others and _stands_out(code, count, self._lows[index], self._highs[index]):
                columns.setdefault(code, []).append(self._names[index])
        if not columns:
            return
        # Another column may have the number as a real value, above all if it is positive.
        flags = [
            with_value("--na", f"{place}{code:.10g}")
            for code, names in columns.items()
            for place in ([""] if code < 0 else [f"{name}=" for name in names])
        ]
        code, names = next(iter(columns.items()))
        raise DataError(
            f"{self._files[code]}: {code:.10g} lies far from the other values of "
            f"{listing(names, 3)}; pass {' '.join(flags[:12])} if it means missing, or --as-data "
            "if it is a real value"
        )


def _stands_out(code: float, count: int, low: float, high: float) -> bool:
    """Tell whether a code, which a column has `count` times, is surely none of its values."""
    gap, spread = max(low - code, code - high), high - low
    if code in _NEGATIVE_NINES:
        return bool(low >= 0 or gap > 3 * spread > 0)
    # The other codes are more often real numbers, so they must lie further off, or repeat.
    least = (3 if code < 0 else 10) * (10 if count == 1 else 1)
    return bool(gap > least * spread > 0)
