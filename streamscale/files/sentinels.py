"""Warns of numbers such as -999, with which many instruments and surveys mark a missing value."""

import numpy as np

from streamscale.errors import listing, log
from streamscale.files.part import Part
from streamscale.files.wording import with_value

_NINES = [round(10.0**digits - step, 2) for digits in range(2, 8) for step in (1, 0.1, 0.01)]
_CODES = np.array([*_NINES, *(-code for code in _NINES), -9, -100, -200, -1000, -32767, -32768])
_BATCHES_A_LOOK = 8  # Looking at every batch would slow a fit by some percent.
_FEWEST_OTHERS = 3


class SentinelWatch:
    def __init__(self) -> None:
        self._n_batches, self._told = 0, set[float]()

    def check(self, part: Part) -> None:
        """A code counts if its distance from a column's other values exceeds their range."""
        self._n_batches += 1
        if self._n_batches % _BATCHES_A_LOOK != 1:
            return
        values, columns = part.batch.numbers, dict[float, list[object]]()
        for ends in np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1):
            for index in np.flatnonzero(np.isin(ends, _CODES)).tolist():
                code, column = float(ends[index]), values[index]
                others = np.unique(column[(column != code) & ~np.isnan(column)])
                if len(others) >= _FEWEST_OTHERS and abs(others - code).min() > np.ptp(others):
                    columns.setdefault(code, []).append(part.names[index])
        for code in sorted(columns.keys() - self._told):
            self._told.add(code)
            # Other columns may have this number as a real value.
            where = f"{columns[code][0]}=" if len(columns[code]) == 1 else ""
            log.warning(
                "%s: %.10g is read as a number, though it lies far from the other values of %s; "
                "pass %s if it means missing",
                *(
                    part.file.name,
                    code,
                    listing(columns[code], 3),
                    with_value("--na", f"{where}{code:.10g}"),
                ),
            )
