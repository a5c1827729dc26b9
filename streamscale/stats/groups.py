"""A numeric statistic for each group of rows, and for all rows together."""

import copy
from collections.abc import Callable, Hashable, Mapping
from itertools import compress, count, filterfalse
from typing import Any, Self, cast

import numpy as np

from streamscale.arrays import NONE, Ints, copied_into
from streamscale.errors import DataError, listing
from streamscale.rollback import Rollback, restoring, restoring_attributes
from streamscale.stats.cells import cells_for
from streamscale.stats.expiry import Expiry, hear_all
from streamscale.stats.numeric import Description, NumericStatistic
from streamscale.stats.runs import learn_in_runs
from streamscale.stats.turns import Rows, learn_by_group
from streamscale.storage import Document, require, saved_counts
from streamscale.table.block import Block
from streamscale.table.features import GrowingFeatures, Match
from streamscale.table.keys import Group, Grouping, Keys, described, numbers_of
from streamscale.table.label_rule import USUAL_RULE, LabelRule
from streamscale.table.schema import Names

MOST_GROUPS = 1_000_000
_FEW_ROWS = 256


class GroupStatistic:
    """All groups are in one table, `cells`, where a group's column has the slot
    group * columns + column."""

    def __init__(self, by: tuple[Hashable, ...], kind: NumericStatistic, expire: int = 0) -> None:
        """It learns for each group what `kind` would learn. If `expire` is above 0, it forgets a
        group that is silent for more microseconds. Read it through `without_expired` then."""
        self.keys, self.columns = Keys(by, (USUAL_RULE,) * len(by)), GrowingFeatures()
        self.pooled = kind.for_all_groups()
        self.cells, self._most_cells = cells_for(kind)
        self.groups: dict[Group, int] = {}  # The number of each, in the order of their arrival.
        self.group_rows = np.zeros(0, np.int64)  # It may have room for more groups.
        self.expiry = Expiry.after(expire) if expire else None  # It has the same room.

    @property
    def needs_order(self) -> bool:
        """Whether the order of a group's rows matters, so that only other groups can be merged."""
        return self.cells.needs_order or self.expiry is not None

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

    def update(self, grouping: Grouping, numbers: Block, rows: Rows, rollback: Rollback) -> None:
        """Learn rows, so that `rollback` can undo it. If the statistic forgets, a row moves its
        group on in every column, so `numbers` must have them all."""
        (labels, codes), own = grouping, self.columns.match_names(numbers.names or (), "")
        self.pooled.update(numbers, own, Rows(rows.weights, rows.times), rollback)

        counted = codes if rows.weights is None else codes[rows.weights > 0]
        label_rows = np.bincount(counted, minlength=len(labels))
        self._grow(rollback, list(compress(labels, label_rows.tolist())), own)
        # The chunk may list a group twice, for two spellings. A new group without a row of positive
        # weight was not added. Nothing is learned from its rows, so any real group can take them.
        groups = numbers_of(labels, self.groups)
        groups, places = np.unique(np.where(label_rows, groups, groups.max()), return_inverse=True)
        codes = places.take(codes)
        rows = rows._replace(codes=codes)
        if self.expiry is not None:
            rollback.add(restoring(self.expiry.now), restoring(self.expiry.last, groups))
            weights = np.ones(len(codes)) if rows.weights is None else np.array(rows.weights)
            restarts = np.empty(len(codes), bool)
            hear_all(self.expiry, groups.take(codes), cast(Ints, rows.times), weights, restarts)
            rows = rows._replace(restarts=restarts)
        if not self.cells.is_timed:
            rows = rows._replace(times=None)

        cells = groups[:, None] * own.width + own.slots
        most_rows = np.bincount(places, label_rows).max()
        self.cells.reserve_within(rollback, Match(cells.ravel(), (), self.n_cells), int(most_rows))
        self.cells.review_order(cells, rows)
        counts = self.group_rows[groups]
        is_long = numbers.n_rows > max(_FEW_ROWS, self.cells.shortest_run * len(groups))
        learn = learn_in_runs if is_long and numbers.width else learn_by_group
        learn(self.cells, numbers, cells, counts, rows)
        rollback.add(restoring(self.group_rows, groups))
        self.group_rows[groups], self.cells.arrays.rows[0] = counts, self.rows

    def without_expired(self) -> Self:
        """Return this statistic, or a copy that lacks the groups which have been silent for too
        long. They stay in the arrays until their room is needed, or a new row clears them."""
        if self.expiry is None or (is_live := self.expiry.is_live(slice(len(self.groups)))).all():
            return self
        return self._with_only(
            list(compress(self.groups, is_live.tolist())), np.flatnonzero(is_live)
        )

    def _with_only(self, groups: list[Group], numbers: Ints) -> Self:
        view, width = copy.copy(self), self.columns.width
        view.groups, view.group_rows = dict(zip(groups, count())), self.group_rows[numbers]
        view.cells = copy.copy(self.cells)
        view.cells.keep((numbers[:, None] * width + np.arange(width)).ravel())
        view.expiry = self.expiry and self.expiry._replace(last=self.expiry.last[numbers])
        return view

    def finder(self) -> Callable[[Mapping[Any, Any]], int]:
        """Return `Keys.finder` for the groups that have not expired."""
        number_of, expiry = self.keys.finder(self.groups), self.expiry
        if expiry is None:
            return number_of
        return lambda row: n if (n := number_of(row)) < 0 or expiry.is_live(n) else NONE

    def _grow(self, rollback: Rollback, labels: list[Group], columns: Match) -> None:
        """Add the groups and the columns that are new."""
        new = dict.fromkeys(filterfalse(self.groups.__contains__, labels))
        rollback.add(restoring_attributes(self, "groups", "group_rows", "cells", "expiry"))
        if new and self.expiry is not None and not self.has_room_for(len(new)):
            vars(self).update(vars(self.without_expired()))
            new = dict.fromkeys(filterfalse(self.groups.__contains__, labels))
        groups, n_groups, width = self.groups, len(self.groups), self.columns.width
        self._check_size(n_groups + len(new), columns.width)

        def remove_groups() -> None:
            while len(groups) > n_groups:
                groups.popitem()

        rollback.add(restoring_attributes(self.cells, "arrays"), self.columns.snapshot())
        rollback.add(remove_groups)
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
            self.expiry = self.expiry and self.expiry.with_room(len(self.group_rows))

    def has_room_for(self, n_new: int) -> bool:
        """Tell whether so many more groups fit into the arrays as they are."""
        n_groups, width = len(self.groups) + n_new, self.columns.width
        most = min(MOST_GROUPS, self._most_cells // max(width, 1), len(self.group_rows))
        return n_groups <= most and self.cells.has_room(n_groups * width)

    def _check_size(self, n_groups: int, width: int) -> None:
        if n_groups > (most := min(MOST_GROUPS, self._most_cells // max(width, 1))):
            raise DataError(
                f"{listing(self.keys.names)} has more than {most:,} groups, which is the limit for "
                f"this scaler and {width:,} column(s); group by a column with fewer values, or "
                "let silent groups expire"
            )

    def narrowed_to(self, group: Group) -> Self:
        """Return a view with only as much as it takes to map a row of this group."""
        # A view without groups would not raise the error for an unseen group, so keep any one.
        group = group if group in self.groups else next(iter(self.groups))
        return self._with_only([group], np.array([self.groups[group]]))

    def drop(self, names: Names) -> None:
        starts = np.arange(len(self.groups)) * self.columns.width
        self.columns, slots = self.columns.without(names)
        self.pooled.keep(slots)
        self.cells.keep((starts[:, None] + slots).ravel())

    def merge(self, other: Self) -> None:
        ours, other = self.without_expired(), other.without_expired()
        shared = next(filter(ours.groups.__contains__, other.groups), None)
        if self.needs_order and shared:
            raise DataError(
                "scalers that forget by window_size, by expire or by a halflife in rows cannot be "
                f"merged if they share a group, such as {described(self.keys.names, shared)}: the "
                "order of its rows is unknown"
            )
        vars(self).update(vars(ours))
        columns = list(other.columns.labels())
        own = self.columns.match_names(columns, "")
        self.pooled.append(other.pooled, own, columns)
        self._grow(Rollback(), list(other.groups), own)
        groups = numbers_of(other.groups, self.groups)
        cells = (groups[:, None] * own.width + own.slots).ravel()
        self.cells.widen(self.n_cells)
        if self.needs_order:
            self.cells.adopt(other.cells, cells)
        else:
            self.cells.merge(other.cells, Match(cells, (), self.n_cells), columns * len(groups))
        self.group_rows[groups] += other.group_rows[: len(groups)]
        if self.expiry is not None and other.expiry is not None:
            self.expiry.last[groups] = other.expiry.last[: len(groups)]
            self.expiry.join(other.expiry.now[0], groups, len(self.groups))
        rules = zip(self.keys.rules, other.keys.rules, self._labels(), strict=True)
        merged = tuple(ours.merged(theirs, labels) for ours, theirs, labels in rules)
        self.keys = self.keys._replace(rules=merged)

    def _labels(self) -> list[list[str | None]]:
        """Return for each key the label of every group."""
        return [[group[index] for group in self.groups] for index in range(len(self.keys.names))]

    def export(self) -> Document:
        pairs = zip(self._labels(), self.keys.rules, strict=True)
        return ({} if self.expiry is None else self.expiry.export(len(self.groups))) | {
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
        self.group_rows = saved_counts(saved, "group_rows", len(self.groups))
        n_forgotten = self.rows - self.group_rows.sum()
        are_rows = self.rows == saved["rows"] and (
            n_forgotten >= 0 if self.expiry else not n_forgotten
        )
        require(are_rows and self.group_rows.all(), "the groups and the rows disagree")
        self.expiry = self.expiry and self.expiry.restored(saved, len(self.groups))
        self._check_size(len(self.groups), self.columns.width)
        self.cells.restore(saved["cells"], self.n_cells)
