"""Detects last rows that have the form of data, but may be totals or remarks."""

import re
from collections.abc import Sequence

import numpy as np

from streamscale.arrays import Floats
from streamscale.errors import DataError

MOST_ROWS = 30  # A longer run of odd rows is not taken for a footer.

_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|summe|gesamt|totale|average|mean)\b:?", re.I)


def too_long(name: str) -> DataError:
    return DataError(
        f"{name}: --skip-footer reaches back more than 1 MB, which is the limit; "
        "cut those rows off first"
    )


def detect(
    rows: Sequence[list[str]], values: Floats, sums: Floats | None, sample: Sequence[Sequence[str]]
) -> tuple[int, str] | None:
    """Return how many of the last `rows` look like a footer, and what kind of footer.

    `values` ends with the numbers of these rows. `sums` has each column's sum over the whole file,
    and `sample` has each column's first cells.
    """
    count = 0
    while count < len(rows) and len(row := rows[-1 - count]) > 1 and not any(row[1:]):
        count += 1
    if count < len(rows):
        last = values[:, -1 - count]
        known = ~np.isnan(last) & (last != 0)
        # Most columns must add up, but not all, because a row of totals may also hold a mean.
        n_sums = 0 if sums is None else np.isclose(2 * last[known], sums[known], 1e-6, 0).sum()
        is_named = any(
            _TOTAL.fullmatch(cell) and column.count(cell) < 2
            for cell, column in zip(rows[-1 - count], sample, strict=False)
        )
        if is_named or 2 * n_sums > known.sum():
            return count + 1, "totals"
    remarks = [index for index in range(1, count + 1) if " " in rows[-index][0]]
    return (max(remarks), "a footer") if remarks and count < MOST_ROWS else None
