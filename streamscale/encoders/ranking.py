"""The kept categories of a column that is still learning, kept in order row by row.

Choosing them afresh looks at every category. But counts only rise, so a row can only move its own
category up, and push the last one out.
"""

import math
from bisect import bisect_left, insort
from collections.abc import Callable, Iterable
from itertools import compress
from typing import Any, NamedTuple

from streamscale.encoders.function import Vocabulary
from streamscale.stats.categories import Counts
from streamscale.table.categories import Label, type_of


class Changes(NamedTuple):
    """The labels that have come to be kept, and those that no longer are."""

    entered: set[str]
    left: set[str]


class CategoryRanking:
    """Follows the choice that `EncoderStep.vocabulary` has made."""

    def __init__(
        self,
        vocabulary: Vocabulary,
        counts: Counts,
        most: int | None,
        least_of: Callable[[Counts], float],
    ) -> None:
        self._most, self._least_of = most, least_of
        self._sorts_as_text = counts.sorts_as_text
        # Ties sort as numbers if all labels in the running are numbers: those that are kept, and
        # those that tie with the last one.
        last = counts.of[vocabulary.labels[-1]] if vocabulary.labels else math.inf
        running = compress(counts.of, (counts.array() >= last).tolist())
        self._type = str if counts.sorts_as_text else _type_of(running)
        # The kept labels, each with the key by which it is sorted.
        self.kept: dict[Label, Any] = {
            label: self._key(label, counts) for label in vocabulary.labels
        }
        self._order = list(self.kept.values())
        # One text among the kept labels makes all ties sort as text.
        self._texts = {label for label in vocabulary.labels if _type_of([label]) is str}
        self.has_other = vocabulary.has_other

    @property
    def labels(self) -> list[str]:
        return [key[-1] for key in self._order]

    def rank(self, label: str) -> int:
        """Return how many kept categories come before this one."""
        return bisect_left(self._order, self.kept[label])

    def update(self, labels: Iterable[Label], counts: Counts, *, is_exact: bool) -> Changes | None:
        """Take in the new counts of these labels. Return None if the choice must be made afresh.

        Unless `is_exact`, the order is only as fresh as it takes to know which labels are kept.
        """
        if not self._knows_order_of_ties():
            return None
        changes = Changes(set(), set())
        for label in labels:
            if label is None:
                continue
            if label not in self.kept:
                if not self._is_in_the_running(label, counts):
                    continue
                if self._type is not str and not _is_of_type(label, self._type):
                    return None
                changes.entered.add(label)
            elif not is_exact:
                continue
            self._place(label, counts)
        self._trim(counts, changes)
        self._texts -= changes.left
        self._texts.update(label for label in changes.entered if _type_of([label]) is str)
        return changes if self._knows_order_of_ties() else None

    def _is_in_the_running(self, label: str, counts: Counts) -> bool:
        count, order = counts.of[label], self._order
        is_full = self._most is not None and len(order) + 1 >= self._most < len(counts.of)
        is_beaten = is_full and (not order or count < -order[-1][0])
        return count + counts.error >= self._least_of(counts) and not is_beaten

    def _knows_order_of_ties(self) -> bool:
        return self._type is not str or self._sorts_as_text or bool(self._texts) or not self.kept

    def _key(self, label: str, counts: Counts) -> tuple[float, Any, str]:
        return -counts.of[label], self._type(label), label

    def _place(self, label: str, counts: Counts) -> None:
        if label in self.kept:
            del self._order[self.rank(label)]
        key = self.kept[label] = self._key(label, counts)
        insort(self._order, key)

    def _trim(self, counts: Counts, changes: Changes) -> None:
        least, order = self._least_of(counts), self._order
        while True:
            self.has_other = bool(counts.distinct) or len(order) < len(counts.of)
            if not order:
                return
            count, label = -order[-1][0], order[-1][-1]
            is_full = self._most is not None and len(order) + self.has_other > self._most
            if count + counts.error >= least and not is_full:
                return
            if count != counts.of[label]:
                self._place(label, counts)
                continue
            del self.kept[order.pop()[-1]]
            if label in changes.entered:
                changes.entered.remove(label)
            else:
                changes.left.add(label)


def _type_of(labels: Iterable[str]) -> type:
    """Return the type by which labels sort: int, float or str."""
    return str if (kind := type_of(list(labels))) is bool else kind


def _is_of_type(label: str, kind: type) -> bool:
    """Tell whether a label sorts among numbers of that type. A float has a point, so "0.5" stands
    for the others."""
    return _type_of([label, "0.5"] if kind is float else [label]) is kind
