"""Stops at numbers such as -999, with which many instruments and surveys mark a missing value.

Only the sure cases count. A price of 99.99, or -9 among other negative numbers, is data.
"""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from streamscale.arrays import Flags, Floats
from streamscale.errors import DataError, listing
from streamscale.files.base.input_file import InputFile
from streamscale.wording import with_value

_NEGATIVE_NINES = [round(step - 10.0**n, 2) for n in range(2, 8) for step in (1, 0.1, 0.01)]
_POSITIVE_NINES = [round(10.0**n - step, 1) for n in range(3, 8) for step in (1, 0.1)]
_CODES = np.sort([*_NEGATIVE_NINES, *_POSITIVE_NINES, -9, -200, -32767, -32768])
_LIKE_REFUNDS = [round(0.01 - 10.0**n, 2) for n in range(2, 8)]
_FEWEST_ORDINARY = 3
_ENOUGH_ROWS = 100_000  # After so many, the verdict need not wait for the end of the data.


class SentinelWatch:
    """Judges by all rows so far, so that the borders of batches and files do not matter.

    The `learned_ranges` of a saved scaler count as rows too. A row whose target is missing cannot
    be used, so with `is_target` the advice is also to skip it.
    """

    def __init__(
        self, learned_ranges: Mapping[Hashable, tuple[float, float]], *, is_target: bool = False
    ) -> None:
        self._learned_ranges, self._is_target = learned_ranges, is_target
        self._names: Sequence[Hashable] = []
        self._n_rows = 0
        # These describe each column's ordinary values, which are those that are no codes. Their
        # count only has to reach `_FEWEST_ORDINARY`, and is not kept up beyond that.
        self._lows, self._highs, self._n_ordinary = np.empty(0), np.empty(0), np.empty(0)
        self._counts = Counter[tuple[int, float]]()  # By the column's index and the code.
        self._files: dict[float, str] = {}  # The first file that had each code.

    def add(self, file: InputFile, names: Sequence[Hashable], values: Floats) -> None:
        """Take in some rows of a file. `values` has the numbers of each of the named columns."""
        if file.options.as_data or not values.size:
            return
        n_new = len(names) - len(self._names)
        self._names, self._n_rows = names, self._n_rows + values.shape[1]
        lows, highs = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
        n_ordinary = np.pad(self._n_ordinary, (0, n_new))
        is_counted = n_ordinary < _FEWEST_ORDINARY
        n_ordinary[is_counted] += (~np.isnan(values[is_counted])).sum(axis=1)
        for index in np.flatnonzero(_are_codes(lows) | _are_codes(highs)).tolist():
            ordinary = self._without_codes(index, values[index], file.name)
            lows[index], highs[index] = np.fmin.reduce(ordinary), np.fmax.reduce(ordinary)
            if is_counted[index]:
                n_ordinary[index] -= np.isnan(ordinary).sum() - np.isnan(values[index]).sum()
        self._lows = np.fmin(np.append(self._lows, [np.nan] * n_new), lows)
        self._highs = np.fmax(np.append(self._highs, [np.nan] * n_new), highs)
        self._n_ordinary = n_ordinary
        if self._n_rows >= _ENOUGH_ROWS or file.has_paused():  # A live pipe may never end.
            self.check()

    def _without_codes(self, index: int, values: Floats, file_name: str) -> Floats:
        is_code = _are_codes(values)
        for code, count in zip(*np.unique(values[is_code], return_counts=True), strict=True):
            self._counts[index, float(code)] += int(count)
            self._files.setdefault(float(code), file_name)
        return np.where(is_code, np.nan, values)

    def check(self) -> None:
        columns: dict[float, list[Hashable]] = {}
        for (index, code), count in sorted(self._counts.items()):
            least, most = self._learned_ranges.get(self._names[index], (np.nan, np.nan))
            low, high = np.fmin(self._lows[index], least), np.fmax(self._highs[index], most)
            has_range = least < most or self._n_ordinary[index] >= _FEWEST_ORDINARY
            if has_range and _stands_out(code, count, low, high):
                columns.setdefault(code, []).append(self._names[index])
        if not columns:
            return
        # Another column may have the number as a real value, above all if it is positive.
        flags = [
            with_value("--na", f"{place}{code:.10g}")
            for code, names in columns.items()
            for place in ([""] if code < 0 and not self._is_target else [f"{n}=" for n in names])
        ]
        if self._is_target:
            flags.append("--skip-bad-rows")
        code, names = next(iter(columns.items()))
        raise DataError(
            f"{self._files[code]}: {code:.10g} lies far from the other values of "
            f"{listing(names, 3)}; pass {' '.join(flags[:12])} if it means missing, or --as-data "
            "if it is a real value"
        )


def _are_codes(values: Floats) -> Flags:
    """(`np.isin` would import NumPy's masked arrays, and sort the values.)"""
    return np.equal(_CODES.take(_CODES.searchsorted(values), mode="clip"), values)  # type: ignore[no-any-return]


def _stands_out(code: float, count: int, low: float, high: float) -> bool:
    """Tell whether a code, which a column has `count` times, is surely none of its values."""
    gap, spread = max(low - code, code - high), high - low
    if code in _NEGATIVE_NINES:
        may_be_refund = code in _LIKE_REFUNDS and -code <= high
        return bool((low >= 0 and not may_be_refund) or gap > 3 * spread > 0)
    # The other codes are more often real numbers, so they must lie further off, or repeat.
    least = (3 if code < 0 else 10) * (10 if count == 1 else 1)
    return bool(gap > least * spread > 0)
