"""How an encoder that is still learning takes one dict."""

from collections.abc import Callable, Hashable
from itertools import islice
from typing import NamedTuple

from streamscale.encoders.ranking import Changes, Ranking
from streamscale.errors import CellError
from streamscale.mappings.encoding import Vocabulary
from streamscale.mappings.rows import ByCell, Dict
from streamscale.stats.categories import CategoryCounts, Counts
from streamscale.table.block import Names
from streamscale.table.categories import MISSING_SPELLINGS, Label, label_in
from streamscale.table.rows import Commits, RowLearner


class CategoryLearner(RowLearner):
    def __init__(
        self,
        keys: Names,
        names: Names,
        statistic: CategoryCounts,
        has_room: Callable[[CategoryCounts], bool],
    ) -> None:
        """`names` has the name of each of the statistic's columns."""
        super().__init__(keys, [])
        self._features, self._statistic, self._has_room = names, statistic, has_room

    def stage(self, row: Dict, weight: float) -> Commits | None:
        statistic, labels = self._statistic, []
        for name, counts in zip(self._features, statistic.columns, strict=False):
            label = row.get(name)
            if type(label) is not str or label not in counts.of:
                try:
                    label = label_in(label, counts.words)
                except CellError:
                    return None
                if label is not None and label not in counts.of and not self._may_add(label):
                    return None
            labels.append(label)
        return statistic.stage_row(labels, weight)

    def _may_add(self, label: str) -> bool:
        # A word such as "NA" gets its meaning in the column when it is first learned.
        return label not in MISSING_SPELLINGS and self._has_room(self._statistic)


class ColumnStart(NamedTuple):
    """What is known of a column when a `LiveColumn` starts to follow it."""

    name: Hashable
    vocabulary: Vocabulary
    ranking: Ranking


class LiveColumn:
    """The outputs of one column, which follow its ranking."""

    is_exact: bool  # Whether the outputs depend on the order of the kept categories.
    outputs: ByCell

    def __init__(self, start: ColumnStart) -> None:
        self.name, self.ranking, self.words = start.name, start.ranking, start.vocabulary.words
        self.has_missing = start.vocabulary.has_missing

    @property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.ranking.labels, self.ranking.has_other, self.has_missing, self.words)

    def follow(self, changes: Changes | None) -> None:
        """Take in a change of the kept labels. With None, anything may have changed."""


class LiveEncoding:
    """The live columns of an encoder, and how far they have followed its counts."""

    def __init__(
        self,
        statistic: CategoryCounts,
        columns: dict[int, LiveColumn],
        checks: dict[int, Callable[[Counts], bool]],
        *,
        is_steady: bool,
    ) -> None:
        """Both dicts are by slot. A check tells whether a column is still encoded, or still passes
        through, as it did. With `is_steady`, a kept category never becomes too rare."""
        self._statistic, self.columns, self._checks = statistic, columns, checks
        self._rows, self._is_steady = statistic.rows, is_steady
        self._passing = [(slot, check) for slot, check in checks.items() if slot not in columns]

    def refresh(self) -> bool:
        statistic = self._statistic
        if (behind := statistic.rows - self._rows) == 0:
            return True
        if behind > len(statistic.recent):
            return False
        self._rows = -len(statistic.recent) - 1  # After Ctrl-C midway, it is too far behind.
        by_slot = list(zip(*islice(reversed(statistic.recent), behind), strict=True))
        for slot, column in self.columns.items():
            counts, labels = statistic.columns[slot], by_slot[slot]
            is_idle = self._is_steady and behind == 1 and not (column.is_exact or counts.error)
            if is_idle and labels[0] in column.ranking:
                continue
            if not self._update(slot, column, labels):
                return False
        if not all(check(statistic.columns[slot]) for slot, check in self._passing):
            return False
        self._rows = statistic.rows
        return True

    def _update(self, slot: int, column: LiveColumn, labels: tuple[Label, ...]) -> bool:
        counts, ranking = self._statistic.columns[slot], column.ranking
        before = ranking.has_other, column.has_missing
        if slot in self._checks and not self._checks[slot](counts):
            return False
        if (changes := ranking.update(labels, counts, is_exact=column.is_exact)) is None:
            return False
        column.has_missing = counts.present < self._statistic.rows
        if before != (ranking.has_other, column.has_missing):
            column.follow(None)
        elif changes.entered or changes.left:
            column.follow(changes)
        return True
