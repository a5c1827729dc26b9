"""A numeric statistic for each group of rows, and for all rows together."""

import copy
from collections.abc import Hashable, Iterable
from itertools import compress, count, filterfalse
from typing import Self

import numpy as np

from streamscale.arrays import Floats, copied_into
from streamscale.errors import DataError, listing
from streamscale.rollback import Rollback, restoring, restoring_attributes
from streamscale.stats.cells import GroupedRows, cells_for, learn_cells
from streamscale.stats.numeric import Description, NumericStatistic
from streamscale.storage import Document, require, saved_floats
from streamscale.table.block import Block
from streamscale.table.features import GrowingFeatures, Match
from streamscale.table.keys import Group, Grouping, Keys, numbers_of
from streamscale.table.label_rule import USUAL_RULE, LabelRule
from streamscale.table.schema import Names

MOST_GROUPS = 1_000_000


class GroupStatistic:
    """All groups are in one table, `cells`, where a group's column has the slot
    group * columns + column."""

    def __init__(self, by: tuple[Hashable, ...], kind: NumericStatistic) -> None:
        """It learns for each group what `kind` would learn."""
        self.keys, self.columns = Keys(by, (USUAL_RULE,) * len(by)), GrowingFeatures()
        self.pooled = kind.empty_copy()
        self.cells, self._most_cells = cells_for(self.pooled)
        self.groups: dict[Group, int] = {}  # The number of each, in the order of their arrival.
        self.group_rows = np.zeros(0, np.int64)  # It may have room for more groups.

    @property
    def rows(self) -> int:
        return self.pooled.rows

    @property
    def n_cells(self) -> int:
        return len(self.groups) * self.columns.width

    def describe(self) -> Description:
        """Describe the cells."""
        rows = self.group_rows[: len(self.groups)].repeat(self.columns.width)
        return self.cells.describe(self.n_cells, rows)

    def learned_of(self, names: Iterable[Hashable]) -> Names:
        """Return the columns to update for rows with these numbers. If the statistic forgets, a
        row moves its group on in every column."""
        return list(
            dict.fromkeys([*self.columns.labels(), *names]) if self.pooled.forgets else names
        )

    def update(
        self, grouping: Grouping, numbers: Block, weights: Floats | None, rollback: Rollback
    ) -> None:
        """Learn rows, so that `rollback` can undo it. `numbers` has the columns of `learned_of`."""
        (labels, codes), own = grouping, self.columns.match_names(numbers.names or (), "")
        self.pooled.update(numbers, own, weights, rollback)

        counted = codes if weights is None else codes[weights > 0]
        label_rows = np.bincount(counted, minlength=len(labels))
        self._grow(rollback, list(compress(labels, label_rows.tolist())), own)
        # The chunk may list a group twice, for two spellings. A new group without a row of positive
        # weight was not added. Nothing is learned from its rows, so any real group can take them.
        groups = numbers_of(labels, self.groups)
        groups, places = np.unique(np.where(label_rows, groups, groups.max()), return_inverse=True)
        rows = np.bincount(places, label_rows).astype(np.int64)

        cells = groups[:, None] * own.width + own.slots
        self.cells.reserve_within(rollback, Match(cells.ravel(), (), self.n_cells), int(rows.max()))
        shares = np.ones(numbers.n_rows) if weights is None else weights.copy()
        learn_cells(
            self.cells,
            numbers,
            GroupedRows(places.take(codes), cells, self.group_rows[groups], shares),
        )
        rollback.add(restoring(self.group_rows, groups))
        self.group_rows[groups] += rows

    def _grow(self, rollback: Rollback, labels: list[Group], columns: Match) -> None:
        """Add the groups and the columns that are new."""
        new = dict.fromkeys(filterfalse(self.groups.__contains__, labels))
        n_groups, width = len(self.groups), self.columns.width
        self._check_size(n_groups + len(new), columns.width)

        def remove_groups() -> None:
            while len(self.groups) > n_groups:
                self.groups.popitem()

        rollback.add(restoring_attributes(self.cells, "arrays"), self.columns.snapshot())
        rollback.add(restoring_attributes(self, "group_rows"), remove_groups)
        self.columns.add(columns)
        if n_groups and columns.width > width:
            # Each group's cells move apart, and empty ones from the end fill the gaps.
            self.cells.widen(self.n_cells)
            old, added = np.split(np.arange(self.n_cells), [n_groups * width])
            order = np.hstack([old.reshape(n_groups, width), added.reshape(n_groups, -1)])
            self.cells.arrays = self.cells.arrays_at(order.ravel())
        self.groups.update(zip(new, count(n_groups)))
        if len(self.groups) > len(self.group_rows):
            self.group_rows = copied_into(np.zeros(2 * len(self.groups), np.int64), self.group_rows)

    def has_room_for_group(self) -> bool:
        """Tell whether one more group fits into the arrays as they are."""
        n_groups, width = len(self.groups) + 1, self.columns.width
        most = min(MOST_GROUPS, self._most_cells // max(width, 1), len(self.group_rows))
        return n_groups <= most and self.cells.has_room(n_groups * width)

    def _check_size(self, n_groups: int, width: int) -> None:
        if n_groups > (most := min(MOST_GROUPS, self._most_cells // max(width, 1))):
            raise DataError(
                f"{listing(self.keys.names)} has more than {most:,} groups, which is the limit for "
                f"this scaler and {width:,} column(s); group by a column with fewer values"
            )

    def narrowed_to(self, group: Group) -> Self:
        """Return a view with only as much as it takes to map a row of this group."""
        # A view without groups would not raise the error for an unseen group, so keep any one.
        group = group if group in self.groups else next(iter(self.groups))
        view, start = copy.copy(self), self.groups[group] * self.columns.width
        view.groups, view.cells = {group: 0}, copy.copy(self.cells)
        view.cells.arrays = self.cells.arrays_at(slice(start, start + self.columns.width))
        return view

    def drop(self, names: Names) -> None:
        starts = np.arange(len(self.groups)) * self.columns.width
        self.columns, slots = self.columns.without(names)
        self.pooled.keep(slots)
        self.cells.keep((starts[:, None] + slots).ravel())

    def merge(self, other: Self) -> None:
        columns = list(other.columns.labels())
        own = self.columns.match_names(columns, "")
        self.pooled.merge(other.pooled, own, columns)
        self._grow(Rollback(), list(other.groups), own)
        groups = numbers_of(other.groups, self.groups)
        cells = (groups[:, None] * own.width + own.slots).ravel()
        self.cells.merge(other.cells, Match(cells, (), self.n_cells), columns * len(groups))
        self.group_rows[groups] += other.group_rows[: len(groups)]
        rules = zip(self.keys.rules, other.keys.rules, self._labels(), strict=True)
        merged = tuple(ours.merged(theirs, labels) for ours, theirs, labels in rules)
        self.keys = self.keys._replace(rules=merged)

    def _labels(self) -> list[list[str | None]]:
        """Return for each key the label of every group."""
        return [[group[index] for group in self.groups] for index in range(len(self.keys.names))]

    def export(self) -> Document:
        pairs = zip(self._labels(), self.keys.rules, strict=True)
        return {
            "rows": self.rows,
            "keys": [{"labels": labels} | rule.export() for labels, rule in pairs],
            "group_rows": self.group_rows[: len(self.groups)].copy(),
            "pooled": self.columns.export() | self.pooled.export(self.columns.width),
            "cells": self.cells.export(self.n_cells),
        }

    def restore(self, saved: Document) -> None:
        self.columns = GrowingFeatures.restored(saved["pooled"])
        self.pooled.restore(saved["pooled"], self.columns.width)
        require(len(saved["keys"]) == len(self.keys.names), "a key column is lost")
        self.keys = self.keys._replace(rules=tuple(map(LabelRule.restored, saved["keys"])))
        labels = [key["labels"] for key in saved["keys"]]
        are_labels = (
            isinstance(one, list) and {*map(type, one)} <= {str, type(None)} for one in labels
        )
        require(all(are_labels), "a group's label is not text")
        self.groups = dict(zip(zip(*labels, strict=True), count()))
        require(len(self.groups) == len(labels[0]), "a group is listed twice")
        self.group_rows = saved_floats(saved, "group_rows", len(self.groups)).astype(np.int64)
        are_rows = (self.group_rows > 0).all() and self.group_rows.sum() == self.rows == saved[
            "rows"
        ]
        require(are_rows, "the groups and the rows disagree")
        self._check_size(len(self.groups), self.columns.width)
        self.cells.restore(saved["cells"], self.n_cells)
