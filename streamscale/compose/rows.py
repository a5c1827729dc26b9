"""How steps side by side learn one dict."""

from functools import partial
from operator import setitem

from streamscale.arrays import Ints
from streamscale.steps.rows import Dict
from streamscale.table.kinds import kind_of
from streamscale.table.rows import Commits, RowLearner
from streamscale.table.schema import Names


class TableLearner(RowLearner):
    def __init__(self, keys: Names, rows: Ints, parts: list[RowLearner], unsettled: Names) -> None:
        """`rows` holds the count of rows. The `unsettled` columns have had no value, and their
        first one must go as a table."""
        super().__init__(keys, [])
        self._rows, self._parts, self._unsettled = rows.data, parts, unsettled

    def stage(self, row: Dict, weight: float) -> Commits | None:
        if self._unsettled and any(kind_of(name, [row[name]]) for name in self._unsettled):
            return None
        commits: Commits = [partial(setitem, self._rows, 0, self._rows[0] + 1)]
        for part in self._parts:
            if (own := part.stage(row, weight)) is None:
                return None
            commits += own
        return commits
