"""Drift of a chain: each input column is compared at the first step that has learned it.

The columns that the steps make are left out. They would repeat what their inputs say, and the parts
of a date drift all the time.
"""

from collections.abc import Hashable, Sequence

from streamscale.compose.chain.function import ChainFunction
from streamscale.drift.base import Comparison, Thresholds
from streamscale.drift.combined import CombinedComparison
from streamscale.drift.distributions import Distributions
from streamscale.table.overview import Overview
from streamscale.table.table import Table


class ChainComparison(CombinedComparison):
    def __init__(self, parts: Sequence[Comparison], function: ChainFunction) -> None:
        """`parts` has a comparison for each part of the function."""
        self._function, self._first = function, dict[Hashable, Comparison]()
        for part in parts:
            own = filter(function.inputs.features.labels().__contains__, part.names)
            self._first = dict.fromkeys(own, part) | self._first
        self._all, used = parts, [part for part in parts if part in self._first.values()]
        super().__init__(used, function.inputs.features, function.inputs.owner)
        self.names = list(self._first)

    def add(self, chunk: Table) -> None:
        flows = self._function.through(chunk.named_as(self._features, self._owner), False)
        last = self._all.index(self._parts[-1]) if self._parts else -1
        for part, flow in zip(self._all[: last + 1], flows, strict=False):
            if part in self._parts:
                part.add(flow.table)

    def distributions(self, name: Hashable, group: Hashable) -> Distributions | None:
        return self._first[name].distributions(name, group) if name in self._first else None

    def _measures_of(self, part: Comparison, limits: Thresholds) -> Overview:
        overview = part.measures(limits)
        return overview.take(
            [at for at, name in enumerate(overview.names) if self._first.get(name) is part]
        )
