"""Warns when a row is scaled by rows that came before it, but are later in time."""

import numpy as np

from streamscale.arrays import Ints
from streamscale.errors import log
from streamscale.stats.turns import Rows, order_by_group
from streamscale.table.times import written

_FAR_BEHIND = 10  # After so many half-lives, a row has a thousandth of its weight.


class Lateness:
    def __init__(self, halflife: float) -> None:
        self._far, self._told = _FAR_BEHIND * halflife, 0  # The lateness that was last warned of.

    def review(self, newest: Ints, rows: Rows) -> None:
        """`newest` has the latest time so far of each group that `rows.codes` counts."""
        times = np.asarray(rows.times)
        if self._told > self._far or (times[0] >= newest.max() and (np.diff(times) >= 0).all()):
            return
        codes = np.zeros(len(times), np.int64) if rows.codes is None else rows.codes
        order = order_by_group(rows._replace(codes=codes), len(newest))
        times, codes = times[order], codes[order]
        is_first = np.diff(codes, prepend=-1) > 0
        before = np.where(is_first, newest[codes], np.roll(times, 1))
        row = (before - times).argmax()
        if (lateness := before[row] - times[row]) > self._far:
            effect = (
                f"That is more than {_FAR_BEHIND} half-lives, so such rows have hardly any weight, "
                "and their results mean little. Correct the later time if it is wrong, or sort"
            )
        elif lateness > 0 and not self._told:
            effect = "It is scaled by that later row too, so for a back-test, sort"
        else:
            return
        self._told = int(lateness)
        log.warning(
            "a row of %s comes after one of %s. %s the rows by time",
            written(times[row]),
            written(before[row]),
            effect,
        )
