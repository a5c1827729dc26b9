"""How a `Preprocessor` learns one dict."""

from functools import partial

from streamscale.compose.statistic import TableStatistic
from streamscale.mappings.rows import Dict
from streamscale.table.block import Names
from streamscale.table.kinds import kind_of
from streamscale.table.rows import Commits, RowLearner


class TableLearner(RowLearner):
    def __init__(
        self, keys: Names, statistic: TableStatistic, parts: list[RowLearner], unsettled: Names
    ) -> None:
        """The `unsettled` columns have had no value. Their first one must go as a table."""
        super().__init__(keys, [])
        self._statistic, self._parts, self._unsettled = statistic, parts, unsettled

    def stage(self, row: Dict, weight: float) -> Commits | None:
        if self._unsettled and kind_of([row[name] for name in self._unsettled], frozenset()):
            return None
        commits: Commits = [partial(setattr, self._statistic, "rows", self._statistic.rows + 1)]
        for part in self._parts:
            if (own := part.stage(row, weight)) is None:
                return None
            commits += own
        return commits
