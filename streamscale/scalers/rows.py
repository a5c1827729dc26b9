"""How a numeric statistic learns one dict, alone or by group, and scales it as it does."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from streamscale.arrays import NONE, Floats, Ints
from streamscale.errors import CellError
from streamscale.native.compiler import row_kernel
from streamscale.stats import rowwise
from streamscale.stats.expiry import Expiry, has_expired, hear
from streamscale.stats.groups import GroupStatistic
from streamscale.stats.numeric import NumericStatistic
from streamscale.stats.rowwise import StagedRow
from streamscale.stats.welford import empty_table
from streamscale.steps.rows import Dict, write_values
from streamscale.table.keys import NO_CATEGORY
from streamscale.table.rows import Commits, RowLearner, RowPlan
from streamscale.table.schema import Names
from streamscale.table.times import NEVER, TimeColumn, is_plausible


class Stream(NamedTuple):
    """What a learner needs beside its statistic."""

    time: TimeColumn | None
    newest: Ints  # One time: the latest of all rows.
    observer: Any = None


class StreamLearner(RowLearner):
    def __init__(self, keys: Names, names: Names, stream: Stream) -> None:
        super().__init__(keys, names)
        self.results, self._stream = np.empty(len(names)), stream
        self._is_timed = stream.time is not None
        # Each array that a kernel gets slows its call, so it gets None for those it does not need.
        newest = stream.newest if self._is_timed else None
        self._extras = newest, stream.observer, None if stream.observer is None else self.results

    def _time_of(self, row: Dict) -> int:
        """Return NEVER for a time that needs a closer look, which makes the kernels decline."""
        column, newest, _ = self._stream
        if column is None:
            return 0
        try:
            time = column.of_cell(row.get(column.name))
        except CellError:
            return NEVER
        return time if is_plausible(time, newest.item()) else NEVER


class NumericLearner(StreamLearner):
    def __init__(
        self, keys: Names, names: Names, slots: Ints, statistic: NumericStatistic, stream: Stream
    ) -> None:
        super().__init__(keys, names, stream)
        arrays = statistic.arrays if stream.observer is None else statistic.arrays_for_peeking()
        fixed = arrays, self.values, slots, empty_table(len(names)), *self._extras
        self._declines, self._statistic = _declines.bind(*fixed, examples=(1.0, 0, True)), statistic

    def stage(self, row: Dict, weight: float) -> Commits | None:
        if weight != 1.0:
            self._statistic.check_weights(weight)
        if not self.read(row) or self._declines(weight, time := self._time_of(row), False):
            return None
        return [partial(self._declines, weight, time, True)]

    def run(self, row: Dict, weight: float) -> bool:
        if weight != 1.0:
            self._statistic.check_weights(weight)
        return not self._declines(weight, self._time_of(row) if self._is_timed else 0, True)


@row_kernel
def _declines(
    arrays: Any,
    values: Floats,
    slots: Ints,
    staged: Floats,
    newest: Ints | None,
    observer: Any,
    results: Floats | None,
    weight: float,
    time: int,
    commits: bool,
) -> bool:
    """Tell whether a row cannot be learned. Otherwise learn it, if it `commits`."""
    row = StagedRow(values, slots, weight, staged, time)
    if time == NEVER or rowwise.stage_observed(arrays, row, observer, results) != NONE:
        return True
    if commits:
        rowwise.commit_observed(arrays, row, observer, results)
        if newest is not None:
            newest[0] = max(newest[0], time)
    return False


class _Groups(NamedTuple):
    """The arrays of a `GroupStatistic`."""

    pooled: Any
    cells: Any
    group_rows: Ints
    width: int


class GroupLearner(StreamLearner):
    def __init__(
        self, keys: Names, names: Names, slots: Ints, statistic: GroupStatistic, stream: Stream
    ) -> None:
        super().__init__(keys, names, stream)
        self._statistic, self._number_of = statistic, statistic.keys.finder(statistic.groups)
        pooled, cells = statistic.pooled, statistic.cells
        arrays = cells.arrays if stream.observer is None else cells.arrays_for_peeking()
        groups = _Groups(pooled.arrays, arrays, statistic.group_rows, statistic.columns.width)
        room = np.stack([slots, slots]), empty_table(2 * len(names))
        fixed = groups, statistic.expiry, self.values, *room, *self._extras
        self._declines = _group_declines.bind(*fixed, examples=(0, 1.0, 0, True))

    def stage(self, row: Dict, weight: float) -> Commits | None:
        statistic, number, added = self._statistic, self._number_of(row), []
        if weight != 1.0:
            statistic.pooled.check_weights(weight)
        if number == NONE:
            group, number = statistic.keys.of_row(row), len(statistic.groups)
            if not statistic.has_room_for(1):
                return None
            added.append(partial(statistic.groups.__setitem__, group, number))
        arguments = number, weight, self._time_of(row)
        if number == NO_CATEGORY or not self.read(row) or self._declines(*arguments, False):
            return None
        return [partial(self._declines, *arguments, True), *added]

    def run(self, row: Dict, weight: float) -> bool:
        number = self._number_of(row)
        if number >= 0 and weight == 1.0:
            time = self._time_of(row) if self._is_timed else 0
            return not self._declines(number, weight, time, True)
        return super().run(row, weight)


@row_kernel
def _group_declines(
    groups: _Groups,
    expiry: Expiry | None,
    values: Floats,
    slots: Ints,
    staged: Floats,
    newest: Ints | None,
    observer: Any,
    results: Floats | None,
    group: int,
    weight: float,
    time: int,
    commits: bool,
) -> bool:
    """The first half of `slots` and of `staged` is for the pooled statistic, and the second is room
    for the group's cells."""
    pooled, cells, group_rows, width = groups
    if expiry is not None:  # noqa: SIM102 - numba leaves a branch out only for just this test.
        if group_rows[group] and has_expired(expiry, group, time):
            return True  # Clearing it could not be undone if the row were then refused.
    for position in range(len(values)):
        slots[1, position] = group * width + slots[0, position]
    of_all = StagedRow(values, slots[0], weight, staged[: len(values)], time)
    of_group = StagedRow(values, slots[1], weight, staged[len(values) :], time)
    # A statistic that forgets uses its row count as a clock, so give it the group's count.
    cells.rows[0] = group_rows[group]
    declines = time == NEVER or rowwise.stage(pooled, of_all) != NONE
    declines = declines or rowwise.stage_observed(cells, of_group, observer, results) != NONE
    if commits and not declines:
        rowwise.commit(pooled, of_all)
        rowwise.commit_observed(cells, of_group, observer, results)
        group_rows[group] += 1
        if newest is not None:
            newest[0] = max(newest[0], time)
        if expiry is not None:
            hear(expiry, group, time)
    cells.rows[0] = pooled.rows[0]
    return declines


class OnlinePlan(RowPlan):
    """Learns a dict, and returns it with the results of the learner's observer."""

    def __init__(self, learner: StreamLearner, n_given: int, finish: Callable[[Floats], None]):
        vars(self).update(read=learner.read, load=learner.load)  # It reads into the learner.
        if n_given < len(learner.names):
            # The learner would also take a row that has one of its other numbers in a given one's
            # place, but the results would then go under the wrong keys.
            given = set(learner.names[:n_given])
            vars(self).update(read=lambda row: row.keys() >= given and learner.read(row))
        self._learn, self._results, self._finish = learner.run, learner.results[:n_given], finish
        self._write = write_values.bind(learner.addresses, self._results, examples=(0,))

    def run(self, row: Dict) -> Dict | None:
        if not self._learn(row, 1.0):
            return None
        self._finish(self._results)
        self._write(id(result := row.copy()))
        return result
