"""What each column of a table is for."""

import functools
from collections.abc import Hashable
from dataclasses import dataclass


@dataclass(frozen=True)
class Schema:
    """The columns that an estimator or a job wants from a frame, a file or a topic.

    Numeric columns are delivered as floats. Categories, keys and the target are delivered as they
    were written. Every other column passes through.
    """

    # None leaves the choice to the data: every column of numbers that has no other use.
    numeric: tuple[Hashable, ...] | None = None
    categorical: tuple[Hashable, ...] = ()
    keys: tuple[Hashable, ...] = ()
    target: Hashable | None = None
    passthrough: tuple[Hashable, ...] = ()
    # The estimator learned columns without names, so it takes the numeric ones in their order.
    by_position: bool = False

    @property
    def verbatim(self) -> tuple[Hashable, ...]:
        """The columns that are delivered as they were written."""
        return (*self.categorical, *self.keys, *(() if self.target is None else (self.target,)))

    @functools.cached_property
    def takes_every_column(self) -> bool:
        return self.by_position or (self.numeric is None and not self._non_numeric)

    def is_numeric(self, name: Hashable) -> bool:
        return name not in self._non_numeric if self.numeric is None else name in self._numeric

    @functools.cached_property
    def _numeric(self) -> frozenset[Hashable]:
        return frozenset(self.numeric or ())

    @functools.cached_property
    def _non_numeric(self) -> frozenset[Hashable]:
        return frozenset([*self.verbatim, *self.passthrough])


EVERY_COLUMN = Schema()
