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
    cells: Sequence[str], rows: Floats, sums: Floats, n_rows: int, sample: Sequence[Sequence[str]]
) -> bool:
    """Tell whether a file's last row, which has these `cells`, surely holds totals.

    `rows` has the numbers of the last rows, by column. `sums` has each column's sum over all
    `n_rows` of the file, and `sample` has its first cells.
    """
    is_term = ~np.isnan(rows) & (rows != 0)
    known = is_term[:, -1]
    values, above = rows[known, -1], (sums - rows[:, -1])[known]
    labels = [cell for cell, column in zip(cells, sample, strict=False) if column.count(cell) < 2]
    if n_rows < 3 or not len(values):
        return False
    if any(map(_is_total, labels)):
        return True
    if any(map(_is_statistic, labels)):
        return bool(np.isclose(values, [above, above / (n_rows - 1)], 0.01, 0).any())
    # A number that only repeats the one above it, or two, is no sign of a sum.
    totals = values[np.isclose(values, above, 1e-6, 0) & (is_term[known].sum(axis=1) > 3)]
    # Small whole numbers often add up by chance. A row without its label is a further sign.
    odds = np.where(totals % 1, 100 + abs(totals), abs(totals))
    log_odds = np.log(odds).sum() + np.log(100) * ("" in labels)
    # Most columns must add up, but not all, because a row of totals may also hold a mean.
    return bool(2 * len(totals) > len(values) and log_odds >= np.log(_LEAST_ODDS))
