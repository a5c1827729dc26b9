"""A list of names that is not written out, since a million one-hot names would take 80 MB."""

import functools
from bisect import bisect_right
from collections.abc import Hashable, Iterator, Sequence
from itertools import accumulate, chain
from typing import Any


class LazyNames(Sequence[Hashable]):
    """The names of some parts in turn, of which any may make a name only when it is asked for.

    It never changes. It equals the list of its names, and a pickle or a copy of it is that list.
    """

    def __init__(self, parts: Sequence[Sequence[Hashable]]) -> None:
        self._parts, self._starts = parts, [0, *accumulate(map(len, parts))]

    def __len__(self) -> int:
        return self._starts[-1]

    def __iter__(self) -> Iterator[Hashable]:
        return chain.from_iterable(self._parts)

    def __getitem__(self, place: Any) -> Any:
        if isinstance(place := range(len(self))[place], range):
            return list(map(self.__getitem__, place))
        index = bisect_right(self._starts, place) - 1
        return self._parts[index][place - self._starts[index]]

    def __eq__(self, other: object) -> bool:
        if isinstance(other, LazyNames):
            return self._parts == other._parts or self.listed == other.listed
        return isinstance(other, list) and len(self) == len(other) and self.listed == other

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (), None, iter(self)

    @functools.cached_property
    def listed(self) -> list[Hashable]:
        """A model that was loaded compares its names with those of every chunk, so they stay."""
        parts = (part.listed if isinstance(part, LazyNames) else part for part in self._parts)
        return list(chain.from_iterable(parts))
