"""Detects a last row that has the form of data, but holds totals."""

import re
from collections.abc import Sequence

import numpy as np

from streamscale.arrays import Floats
from streamscale.errors import DataError

MOST_ROWS = 30  # A longer run of odd rows is not taken for a footer.

_is_total = re.compile(r"(grand |sub)?(totals?|summe|gesamt|totale):?", re.I).fullmatch
# These labels may also be categories or names, so the row's numbers must bear them out.
_may_be_sum = re.compile(r"\b(sum|(sub)?totals?)\b", re.I).search
_may_be_mean = re.compile(r"(average|avg|mean):?", re.I).fullmatch
_is_statistic = re.compile(r"(average|avg|mean|median|min(imum)?|max(imum)?|count)\b", re.I).match
_LEAST_RARITY = 1_000  # At most one in so many rows of data may add up as well by chance.


def too_long(name: str) -> DataError:
    return DataError(
        f"{name}: --skip-footer reaches back more than 1 MB, which is the limit; "
        "cut those rows off first"
    )


def may_be_summary(cells: Sequence[str]) -> bool:
    """Tell whether a row has a label that may stand below a row of totals, such as "Average"."""
    return any(_is_total(cell) or _may_be_sum(cell) or _is_statistic(cell) for cell in cells)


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
    if any(map(_may_be_sum, labels)):
        return bool(np.isclose(values, above, 0.01, 0).any())
    if any(map(_may_be_mean, labels)):
        return bool(np.isclose(values, above / (n_rows - 1), 0.01, 0).any())
    # A number that only repeats the one above it, or two, is no sign of a sum.
    totals = values[np.isclose(values, above, 1e-6, 0) & (is_term[known].sum(axis=1) > 3)]
    # A whole number n equals the sum above it by chance about once in n times, and a fraction
    # less often. A row without its label counts as a hundred times rarer.
    rarities = np.where(totals % 1, 100 + abs(totals), abs(totals))
    log_rarity = np.log(rarities).sum() + np.log(100) * ("" in labels)
    # Most columns must add up, but not all, because a row of totals may also hold a mean.
    return bool(2 * len(totals) > len(values) and log_rarity >= np.log(_LEAST_RARITY))
