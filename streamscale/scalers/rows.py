"""How a numeric statistic learns one dict, alone or by group."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from streamscale.arrays import NONE, Floats, Ints
from streamscale.native.compiler import row_kernel
from streamscale.stats import rowwise
from streamscale.stats.groups import GroupStatistic
from streamscale.stats.numeric import NumericStatistic
from streamscale.stats.rowwise import StagedRow
from streamscale.stats.welford import empty_table
from streamscale.steps.rows import Dict
from streamscale.table.keys import NO_CATEGORY
from streamscale.table.rows import Commits, RowLearner
from streamscale.table.schema import Names


class NumericLearner(RowLearner):
    def __init__(self, keys: Names, names: Names, slots: Ints, statistic: NumericStatistic) -> None:
        super().__init__(keys, names)
        fixed = statistic.arrays, self.values, slots, empty_table(len(names))
        self._declines, self._statistic = _declines.bind(*fixed, examples=(1.0, True)), statistic

    def stage(self, row: Dict, weight: float) -> Commits | None:
        if weight != 1.0:
            self._statistic.check_weights(weight)
        if not self.read(row) or self._declines(weight, False):
            return None
        return [partial(self._declines, weight, True)]

    def run(self, row: Dict, weight: float) -> bool:
        if weight != 1.0:
            self._statistic.check_weights(weight)
        return not self._declines(weight, True)


@row_kernel
def _declines(
    arrays: Any, values: Floats, slots: Ints, staged: Floats, weight: float, commits: bool
) -> bool:
    """Tell whether a row cannot be learned. Otherwise learn it, if it `commits`."""
    row = StagedRow(values, slots, weight, staged)
    if rowwise.stage(arrays, row) != NONE:
        return True
    if commits:
        rowwise.commit(arrays, row)
    return False


class _Groups(NamedTuple):
    """The arrays of a `GroupStatistic`."""

    pooled: Any
    cells: Any
    group_rows: Ints
    width: int


class GroupLearner(RowLearner):
    def __init__(self, keys: Names, names: Names, slots: Ints, statistic: GroupStatistic) -> None:
        super().__init__(keys, names)
        self._statistic, self._number_of = statistic, statistic.keys.finder(statistic.groups)
        arrays = statistic.pooled.arrays, statistic.cells.arrays, statistic.group_rows
        groups = _Groups(*arrays, statistic.columns.width)
        room = np.stack([slots, slots]), empty_table(2 * len(names))
        self._declines = _group_declines.bind(groups, self.values, *room, examples=(0, 1.0, True))

    def stage(self, row: Dict, weight: float) -> Commits | None:
        statistic, number, added = self._statistic, self._number_of(row), []
        if weight != 1.0:
            statistic.pooled.check_weights(weight)
        if number == NONE:
            group, number = statistic.keys.of_row(row), len(statistic.groups)
            if not statistic.has_room_for_group():
                return None
            added.append(partial(statistic.groups.__setitem__, group, number))
        if number == NO_CATEGORY or not self.read(row) or self._declines(number, weight, False):
            return None
        return [partial(self._declines, number, weight, True), *added]

    def run(self, row: Dict, weight: float) -> bool:
        number = self._number_of(row)
        if number >= 0 and weight == 1.0:
            return not self._declines(number, weight, True)
        return super().run(row, weight)


@row_kernel
def _group_declines(
    groups: _Groups,
    values: Floats,
    slots: Ints,
    staged: Floats,
    group: int,
    weight: float,
    commits: bool,
) -> bool:
    """The first half of `slots` and of `staged` is for the pooled statistic, and the second is room
    for the group's cells."""
    pooled, cells, group_rows, width = groups
    for position in range(len(values)):
        slots[1, position] = group * width + slots[0, position]
    of_all = StagedRow(values, slots[0], weight, staged[: len(values)])
    of_group = StagedRow(values, slots[1], weight, staged[len(values) :])
    # A statistic that forgets uses its row count as a clock, so give it the group's count.
    cells.rows[0] = group_rows[group]
    declines = rowwise.stage(pooled, of_all) != NONE or rowwise.stage(cells, of_group) != NONE
    if commits and not declines:
        rowwise.commit(pooled, of_all)
        rowwise.commit(cells, of_group)
        group_rows[group] += 1
    cells.rows[0] = pooled.rows[0]
    return declines
