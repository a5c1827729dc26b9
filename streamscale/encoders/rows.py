"""How an encoder that is still learning takes one dict."""

from collections.abc import Callable, Container, Hashable, Sequence
from itertools import compress, count, islice
from operator import contains, not_
from typing import NamedTuple

from streamscale.encoders.function import Vocabulary
from streamscale.encoders.ranking import CategoryRanking, Changes
from streamscale.errors import CellError
from streamscale.stats.categories import CategoryCounts, Counts
from streamscale.steps.rows import ByCell, Dict
from streamscale.table.categories import Label, label_of
from streamscale.table.rows import Commits, RowLearner
from streamscale.table.schema import Names


class CategoryLearner(RowLearner):
    def __init__(self, keys: Names, names: Names, statistic: CategoryCounts) -> None:
        """`names` has the name of each of the statistic's columns."""
        super().__init__(keys, [])
        self._features, self._statistic = names, statistic
        self._columns, self._stage = statistic.columns, statistic.row_counter()
        self._tables = [counts.of for counts in self._columns]

    def stage(self, row: Dict, weight: float) -> Commits | None:
        labels, commits = list(map(row.get, self._features)), []
        try:  # Most cells are texts that have been counted before, and so are their own labels.
            others = list(compress(count(), map(not_, map(contains, self._tables, labels))))
            for slot in others:
                counts = self._columns[slot]
                label = labels[slot] = label_of(labels[slot], counts.rule)
                if label is not None and label not in counts.of:
                    if (more := self._statistic.stage_label(slot, label)) is None:
                        return None
                    commits += more
        except (TypeError, CellError):  # A cell is no category, such as a list.
            return None
        counting = self._stage(labels, weight)
        return None if counting is None else commits + counting


class ColumnStart(NamedTuple):
    """What is known of a column when a `LiveColumn` starts to follow it."""

    name: Hashable
    vocabulary: Vocabulary
    ranking: CategoryRanking


class LiveColumn:
    """The outputs of one column, which follow its ranking."""

    is_exact: bool  # Whether the outputs depend on the order of the kept categories.
    outputs: ByCell

    def __init__(self, start: ColumnStart) -> None:
        self.name, self.ranking, self.rule = start.name, start.ranking, start.vocabulary.rule
        self.has_missing = start.vocabulary.has_missing

    @property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.ranking.labels, self.ranking.has_other, self.has_missing, self.rule)

    def follow(self, changes: Changes | None) -> None:
        """Take in a change of the kept labels. With None, anything may have changed."""


class LiveEncoding:
    """The live columns of an encoder, and how far they have followed its counts."""

    def __init__(
        self,
        statistic: CategoryCounts,
        columns: dict[int, LiveColumn],
        passes_through: Sequence[Callable[[Counts], bool]],
        *,
        is_steady: bool,
    ) -> None:
        """`columns` has the slots that do not pass through. With `is_steady`, a kept category
        never becomes too rare."""
        self._statistic, self.columns, self._passes_through = statistic, columns, passes_through
        self._rows = statistic.rows
        # For each slot, the labels whose further rows change no output.
        self._harmless: list[Container[Label]] = [()] * len(statistic.columns)
        for slot, column in columns.items():
            if is_steady and not column.is_exact:
                self._harmless[slot] = column.ranking.kept

    def refresh(self) -> bool:
        statistic = self._statistic
        if (behind := statistic.rows - self._rows) == 0:
            return True
        if behind > len(statistic.recent):
            return False
        self._rows = -len(statistic.recent) - 1  # After Ctrl-C midway, it is too far behind.
        news: dict[int, list[Label]] = {}
        for labels in islice(reversed(statistic.recent), behind):
            for slot in compress(count(), map(not_, map(contains, self._harmless, labels))):
                news.setdefault(slot, []).append(labels[slot])
        for slot, own in news.items():
            if not self._update(slot, own):
                return False
        self._rows = statistic.rows
        return True

    def _update(self, slot: int, labels: Sequence[Label]) -> bool:
        counts = self._statistic.column(slot)
        if self._passes_through[slot](counts) == (slot in self.columns):  # It has changed its role.
            return False
        if (column := self.columns.get(slot)) is None:
            return True
        ranking = column.ranking
        before = ranking.has_other, column.has_missing
        if (changes := ranking.update(labels, counts, is_exact=column.is_exact)) is None:
            return False
        column.has_missing = counts.present < self._statistic.rows
        if before != (ranking.has_other, column.has_missing):
            column.follow(None)
        elif changes.entered or changes.left:
            column.follow(changes)
        return True
