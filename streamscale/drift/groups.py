"""Drift of each group's own columns."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from streamscale.arrays import NONE, Floats
from streamscale.drift import numeric
from streamscale.drift.base import Comparison, Learned, Thresholds
from streamscale.drift.categories import unseen_severity
from streamscale.drift.distributions import Spread, Spreads
from streamscale.drift.numeric import Sample
from streamscale.errors import DataError, listing
from streamscale.rollback import Rollback
from streamscale.stats.groups import GroupStatistic
from streamscale.stats.turns import Rows
from streamscale.table.features import Features
from streamscale.table.keys import numbers_of, sorted_groups
from streamscale.table.overview import Overview
from streamscale.table.schema import Schema
from streamscale.table.table import Table

NEW_GROUPS = "(new)"


class GroupComparison(Comparison):
    """A group without new rows is left out. Groups that were never learned share one last row."""

    def __init__(self, statistic: GroupStatistic, features: Features, owner: str) -> None:
        self._statistic, self._features, self._owner = statistic, features, owner
        self.names = list(statistic.columns.labels())
        self._schema = Schema(tuple(self.names), keys=statistic.keys.names)
        self._old = Sample.of(statistic.describe())
        kind = numeric.statistic_for_new_rows(statistic.pooled)
        self._new = GroupStatistic(statistic.keys.names, kind)
        self._new.keys = statistic.keys
        self._sources, self._rows = [self._new], 0
        self._outside = np.zeros((len(statistic.groups), len(self.names)))

    def add(self, chunk: Table) -> None:
        table = chunk.named_as(self._features, self._owner, self._schema)
        labels, codes = self._statistic.keys.of(table, has_met_keys=True)
        groups = numbers_of(labels, self._statistic.groups).take(codes)
        if (is_known := groups != NONE).any():
            grouping = self._new.keys.of(table, has_met_keys=True)
            numbers = table.with_only(self.names).numbers(None)
            with Rollback() as rollback:
                self._new.update(grouping, numbers, Rows(is_known.astype(np.float64)), rollback)
            ends = (end.reshape(self._outside.shape).T for end in (self._old.min, self._old.max))
            for name, low, high, counts in zip(self.names, *ends, self._outside.T, strict=True):
                values = table.floats(name)
                is_outside = is_known & ((values < low[groups]) | (values > high[groups]))
                counts += np.bincount(groups[is_outside], minlength=len(counts))
        self._rows += table.n_rows

    def add_learned(self, others: Sequence[Learned]) -> None:
        by = self._schema.keys
        grouped = [one for one, _ in others if isinstance(one, GroupStatistic)]
        self._sources = [one for one in grouped if one.keys.names == by]
        if not self._sources:
            raise DataError(
                f"cannot compare {self._owner} with a scaler that is not grouped by {listing(by)}"
            )
        self._rows = _rows_in_groups(self._sources[0])

    def measures(self, limits: Thresholds) -> Overview:
        old, first, width = self._statistic, self._sources[0], len(self.names)
        groups, shown = sorted_groups(filter(first.groups.__contains__, old.groups), old.groups)
        cells = (numbers_of(groups, old.groups)[:, None] * width + np.arange(width)).ravel()
        rows = first.group_rows[numbers_of(groups, first.groups)]
        before, ks = self._old.at(cells), np.full(len(cells), np.nan)
        after = before.at(np.full(len(cells), NONE), rows.repeat(width))
        for source in self._sources:
            columns = np.array([source.columns.slots.get(name, NONE) for name in self.names], int)
            starts = numbers_of(groups, source.groups)[:, None] * source.columns.width
            slots = np.where((columns == NONE) | (starts < 0), NONE, starts + columns).ravel()
            after = Sample(*np.where(slots == NONE, after, Sample.of(source.describe()).at(slots)))
            ks = np.fmax(ks, numeric.distances(old.cells, cells, source.cells, slots))
        outside = (
            self._outside.ravel()[cells] if first is self._new else after.count_outside(before)
        )
        # Among many groups, one is likelier to be far out by chance. The chance of being s standard
        # errors out falls like exp(-s**2 / 2), so adding 2 ln g to s**2 makes up for g groups.
        extra = 2 * math.log(max(len(groups), 1)) if limits.sigmas else 0.0
        strict = replace(limits, sigmas=math.sqrt(limits.sigmas**2 + extra))
        shape = ks if old.pooled.has_sketches else None
        # The mean of a few skewed values is far from normal, and some group gets an extreme one.
        by_tail = _long_tail(before, width) / after.size, _long_tail(after, width) / before.size
        tail_shift = limits.sigmas / 2 * np.fmax(*by_tail)
        fields = numeric.measures_of(before, after, outside, shape, strict, tail_shift)
        known = Overview(
            list(self.names) * len(groups), fields, [g for g in shown for _ in self.names]
        )
        if not (n_unseen := self._rows - int(rows.sum())):
            return known
        return Overview.stacked([known, self._new_groups(n_unseen, limits)])

    def distributions(self, name: Hashable, group: Hashable) -> Spreads | None:
        groups, shown = sorted_groups(self._statistic.groups, self._statistic.groups)
        if group not in shown:
            return None
        key = groups[shown.index(group)]
        old, *new = (
            Spread.of(one.cells, one.groups[key] * one.columns.width + slot, one.n_cells)
            for one in (self._statistic, *self._sources)
            if key in one.groups and (slot := one.columns.slots.get(name, NONE)) != NONE
        )
        return Spreads(old, new[0]) if new else None

    def _new_groups(self, n_unseen: int, limits: Thresholds) -> Overview:
        old, by, unseen = self._statistic, self._schema.keys, np.array([n_unseen / self._rows])
        n_singles = np.count_nonzero(old.group_rows == 1)
        severity = unseen_severity(unseen, n_singles, _rows_in_groups(old), self._rows, limits)
        fields: dict[str, Any] = {"count": np.array([n_unseen]), "unseen": unseen}
        return Overview(
            [by if len(by) > 1 else by[0]], fields | {"severity": severity}, [NEW_GROUPS]
        )


def _rows_in_groups(statistic: GroupStatistic) -> int:
    """Unlike its `rows`, this leaves out those of the groups that have expired."""
    return int(statistic.group_rows[: len(statistic.groups)].sum())


def _long_tail(cells: Sample, width: int) -> Floats:
    """Return, for each cell, how much farther its tail may reach than a normal distribution's.

    The estimate comes from the most extreme value that its column has in any group.
    """
    std, size = cells.std.reshape(-1, width), cells.size.reshape(-1, width)
    farthest = np.fmax.reduce(cells.reach().reshape(-1, width) / std, initial=0)
    if_normal = np.sqrt(2 * np.log(size.sum(axis=0).clip(1)))
    return np.asarray(std * (farthest - if_normal).clip(0)).ravel()
