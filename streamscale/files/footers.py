"""Detects a last row that has the form of data, but holds totals."""

import re
from collections.abc import Sequence

import numpy as np

from streamscale.arrays import Floats
from streamscale.errors import DataError

MOST_ROWS = 30  # A longer run of odd rows is not taken for a footer.

_is_total = re.compile(r"(grand |sub)?(totals?|summe|gesamt|totale):?", re.I).fullmatch
_is_statistic = re.compile(r"(sum|average|mean):?", re.I).fullmatch  # These may be categories.
_LEAST_ODDS = 1_000  # Against a row that adds up by chance.


def too_long(name: str) -> DataError:
    return DataError(
        f"{name}: --skip-footer reaches back more than 1 MB, which is the limit; "
        "cut those rows off first"
    )


def holds_totals(
    cells: Sequence[str], values: Floats, sums: Floats, n_rows: int, sample: Sequence[Sequence[str]]
) -> bool:
    """Tell whether the last row surely holds totals, given its cells and its numbers.

    `sums` has each column's sum over the `n_rows` above, and `sample` has its first cells.
    """
    known = ~np.isnan(values) & (values != 0)
    values, sums = values[known], sums[known]
    labels = [cell for cell, column in zip(cells, sample, strict=False) if column.count(cell) < 2]
    if n_rows < 2 or not len(values):
        return False
    if any(map(_is_total, labels)):
        return True
    if any(map(_is_statistic, labels)):
        return bool(np.isclose(values, [sums, sums / n_rows], 0.01, 0).any())
    # Most columns must add up, but not all, because a row of totals may also hold a mean.
    totals = values[np.isclose(values, sums, 1e-6, 0)]
    # Small whole numbers often add up by chance. A row without its label is a further sign.
    odds = np.where(totals % 1, 100 + abs(totals), abs(totals)).clip(0, _LEAST_ODDS)
    log_odds = np.log(odds).sum() + np.log(100) * ("" in labels)
    return bool(n_rows > 2 and 2 * len(totals) > len(values) and log_odds >= np.log(_LEAST_ODDS))
