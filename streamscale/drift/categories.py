"""Drift of categories: in their shares, and in how many values were never learned."""

from collections.abc import Hashable, Sequence
from itertools import chain, cycle, repeat
from typing import Any

import numpy as np

from streamscale.arrays import Floats
from streamscale.drift import base
from streamscale.drift.base import Comparison, Learned, Thresholds, share_used
from streamscale.drift.distributions import CategoryShares
from streamscale.errors import DataError
from streamscale.stats.categories import CategoryCounts, Counts
from streamscale.table.features import Features
from streamscale.table.overview import Overview
from streamscale.table.table import Table

# Each of the most frequent categories has a bin of its own. The rarer ones are dealt out to some
# shared bins: in a single bin, nobody would see all of them turn into one.
_OWN_BINS, _SHARED_BINS = 100, 20
# The last three bins are for what the counts dropped, what is new, and what is missing.
_DROPPED, _UNSEEN, _MISSING = range(_OWN_BINS + _SHARED_BINS, _OWN_BINS + _SHARED_BINS + 3)
_MOST_DRAWN = 8


class _Column:
    """The old and the new rows of one column, counted in the same bins."""

    def __init__(self, counts: Counts, rows: int) -> None:
        self.counts, self.rows = counts, rows
        by_frequency = sorted(counts.of, key=lambda label: (-counts.of[label], label))
        places = chain(range(_OWN_BINS), cycle(range(_OWN_BINS, _DROPPED)))
        self.bins: dict[Any, int] = dict(zip(by_frequency, places, strict=False)) | {None: _MISSING}
        self.old, self.new = self.binned(counts, rows), np.zeros(_MISSING + 1)
        in_rows = counts.array() * counts.present / (counts.weight or 1)
        # Good and Turing: new values are as frequent as those that were met only once.
        self.n_rare = self.old[:_MISSING].sum() - in_rows[in_rows > 1.5].sum()
        # Of the categories that a frozen encoder dropped, each can have been met once at most.
        self.n_dropped = counts.dropped * counts.present / (counts.weight or 1)
        repeats = self.n_dropped - (counts.n_distinct - len(counts.of))
        self.n_singles = self.n_rare - max(repeats, 0)

    def sides(self) -> Floats:
        """Return the old and the new bins. Unknown values count as categories that were dropped,
        up to the share that those had."""
        old, new = self.old, self.new.copy()
        expected = self.n_dropped / max(old[:_MISSING].sum(), 1) * new[:_MISSING].sum()
        moved = np.clip(expected - new[_DROPPED], 0, new[_UNSEEN])
        new[[_DROPPED, _UNSEEN]] += moved, -moved
        return np.array([old, new])

    def binned(self, counts: Counts, rows: int) -> Floats:
        places = np.fromiter(map(self.bins.get, counts.of, repeat(_UNSEEN)), np.int64)
        sums = np.bincount(places, counts.array(), _MISSING + 1).astype(np.float64)
        sums[_DROPPED] = max(counts.counted - sums.sum(), 0.0)
        sums *= counts.present / (counts.weight or 1)
        sums[_MISSING] = (rows - counts.present) * (1 - counts.uncounted / (counts.weight or 1))
        return sums


class CategoryComparison(Comparison):
    def __init__(
        self, statistic: CategoryCounts, features: Features, names: list[Hashable], owner: str
    ) -> None:
        self.names, self._features, self._owner = names, features, owner
        counts = dict(zip(features.labels(), statistic.columns, strict=False))
        self._columns = {name: _Column(counts[name], statistic.rows) for name in names}

    def add(self, chunk: Table) -> None:
        table = chunk.named_as(self._features, self._owner)
        found = [table.categories(name, one.counts.rule) for name, one in self._columns.items()]
        for column, categories in zip(self._columns.values(), found, strict=True):
            column.new += np.bincount(categories.lookup(column.bins, _UNSEEN), None, _MISSING + 1)

    def add_learned(self, others: Sequence[Learned]) -> None:
        sources = [one for one in others if isinstance(one.statistic, CategoryCounts)]
        if not sources:
            raise DataError(
                f"cannot compare {self._owner} with a transformer that has no categories"
            )
        found = dict.fromkeys(self.names, (Counts.empty(), sources[0].statistic.rows))
        for statistic, features in sources:
            slots = zip(
                self._features.labels(), base.slots_in(features, self._features), strict=True
            )
            found |= {
                name: (statistic.columns[slot], statistic.rows) for name, slot in slots if slot >= 0
            }
        for name in self.names:
            column = self._columns[name]
            counts, rows = found[name]
            if counts.uncounted and not counts.counted:
                raise DataError(
                    f"cannot compare column {name!r}: it looked like ids to the other transformer, "
                    "which was therefore saved without its values; compare with its data instead"
                )
            if counts.dropped:  # What the other did not keep can be compared only as a total.
                column = self._columns[name] = _Column(
                    column.counts.keeping(counts.of), column.rows
                )
            column.new = column.binned(counts, rows)

    def distributions(self, name: Hashable, group: Hashable) -> CategoryShares:
        column = self._columns[name]
        shares = np.array([side / max(side.sum(), 1) for side in column.sides()])
        labels = [label for label, place in column.bins.items() if place < _OWN_BINS]
        # A category that was rare may be frequent now, so either side can earn it a row.
        sizes = shares[:, : len(labels)].max(axis=0)
        own = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_DRAWN]).tolist()
        rows = [(labels[place], shares[:, place]) for place in own]
        others = np.delete(shares[:, :_UNSEEN], own, axis=1).sum(axis=1)
        rest = ("(others)", others), ("(new)", shares[:, _UNSEEN]), ("(missing)", shares[:, -1])
        names, pairs = zip(*rows, *(row for row in rest if row[1].any()), strict=True)
        return CategoryShares(list(names), *np.transpose(pairs))

    def measures(self, limits: Thresholds) -> Overview:
        columns, shape = self._columns.values(), (len(self._columns), 2, _MISSING + 1)
        old, new = np.reshape([column.sides() for column in columns], shape).swapaxes(0, 1)
        (old_size, old_shares), (new_size, new_shares) = _shares(old), _shares(new)
        noise = base.noise_of(old_size, new_size, limits)

        variation = np.abs(new_shares - old_shares).sum(axis=1) / 2
        # Chance moves each share by about its standard error, and never takes the sum far beyond.
        errors = np.sqrt(np.maximum(old_shares, new_shares).T * (1 / old_size + 1 / new_size))
        # A category got its own bin partly by luck, so its share will fall. The best of n normal
        # values lies about sqrt(2 ln n) standard errors out.
        n_bins = np.array([column.counts.n_distinct + 1 for column in columns])
        luck = np.sqrt(2 * np.log(np.maximum(n_bins / _OWN_BINS, 1)))
        unseen, n_singles = new_shares[:, _UNSEEN], np.array([c.n_singles for c in columns])
        chance = errors.sum(axis=0) / 2 + errors[:_OWN_BINS].sum(axis=0) * luck
        chance += n_singles / old_size + noise / 2
        used = [share_used(variation, limits.max_total_variation, chance)]
        n_rare = np.array([column.n_rare for column in columns])
        used.append(unseen_severity(unseen, n_rare, old_size, new_size, limits))

        sides = [(side.sum(axis=1), side[:, _MISSING] / side.sum(axis=1)) for side in (old, new)]
        used.append(base.missing_severity(sides[0], sides[1], limits))
        fields = {
            "count": np.rint(new_size).astype(np.int64),
            "total_variation": variation,
            "unseen": unseen,
            "missing_change": sides[1][1] - sides[0][1],
            "severity": np.fmax.reduce(used),
        }
        return Overview(self.names, fields)


def _shares(binned: Floats) -> tuple[Floats, Floats]:
    """Return the number of values of each column, and each bin's share of them."""
    size = binned[:, :_MISSING].sum(axis=1)
    return size, binned[:, :_MISSING] / size[:, None]


def unseen_severity(
    unseen: Any, n_singles: Any, old_size: Any, new_size: Any, limits: Thresholds
) -> Floats:
    """`n_singles` of the old values were of a category that occurred only once."""
    noise = base.noise_of(old_size, new_size, limits)
    chance = base.rare_share_by_chance((np.maximum(n_singles, 0) + 1) / (old_size + 1), noise)
    return share_used(unseen, limits.max_unseen, chance)
