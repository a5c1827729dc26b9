"""Drift of a whole table, whose parts each compare their own columns."""

from collections.abc import Hashable, Sequence

from streamscale.drift.base import Comparison, Learned, Thresholds
from streamscale.drift.distributions import Distributions
from streamscale.table.features import Features
from streamscale.table.overview import Overview
from streamscale.table.table import Table


class CombinedComparison(Comparison):
    def __init__(self, parts: Sequence[Comparison], features: Features, owner: str) -> None:
        self._parts, self._features, self._owner = parts, features, owner
        self.names = [name for part in parts for name in part.names]

    def add(self, chunk: Table) -> None:
        table = chunk.named_as(self._features, self._owner, self._features.schema)
        for part in self._parts:
            part.add(table)

    def add_learned(self, others: Sequence[Learned]) -> None:
        for part in self._parts:
            part.add_learned(others)

    def distributions(self, name: Hashable, group: Hashable) -> Distributions | None:
        part = next((part for part in self._parts if name in part.names), None)
        return None if part is None else part.distributions(name, group)

    def _measures_of(self, part: Comparison, limits: Thresholds) -> Overview:
        return part.measures(limits)

    def measures(self, limits: Thresholds) -> Overview:
        overview = Overview.stacked([self._measures_of(part, limits) for part in self._parts])
        if overview.groups is not None:
            return overview
        places = {name: place for place, name in enumerate(self._features.labels())}
        order = [places.get(name, len(places)) for name in overview.names]
        return overview.take(sorted(range(len(order)), key=order.__getitem__))
