"""The number of each kept label, in little memory even if there are a million."""

import functools
from collections.abc import Iterator, Mapping
from itertools import chain, count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamscale.table.categories import Categories, Label

_MOST_IN_A_DICT = 100_000


def places_of(labels: list[str], first: int, missing: int) -> Mapping[Label, int]:
    """Number labels from `first` on. None gets the number `missing`."""
    if len(labels) > _MOST_IN_A_DICT:
        return _ManyPlaces(labels, first, missing)
    return _as_dict(labels, first, missing)


def numbers_in(column: Categories, places: Mapping[Label, Any], default: float) -> NDArray[Any]:
    """Return the number of each row's label, in the type of the default."""
    if isinstance(places, _ManyPlaces):
        return places.numbers(column.labels, default).take(column.codes)
    return column.lookup(places, default)


def _as_dict(labels: list[str], first: int, missing: int) -> dict[Label, int]:
    # A dict that has only texts as keys is built anew for any other key, so None comes first.
    return dict(chain([(None, missing)], zip(labels, count(first))))


class _ManyPlaces(Mapping[Label, int]):
    """A table's labels are found among sorted hashes, which take a third of the memory of a dict.
    Only single rows and exports build the dict."""

    def __init__(self, labels: list[str], first: int, missing: int) -> None:
        self._labels, self._first, self._missing = labels, first, missing

    @functools.cached_property
    def _dict(self) -> dict[Label, int]:
        return _as_dict(self._labels, self._first, self._missing)

    def __getitem__(self, label: Label) -> int:
        return self._dict[label]

    def __iter__(self) -> Iterator[Label]:
        return iter(self._dict)

    def __len__(self) -> int:
        return len(self._labels) + 1

    def __reduce__(self) -> tuple[Any, ...]:
        # Each process has hashes of its own.
        return _ManyPlaces, (self._labels, self._first, self._missing)

    @functools.cached_property
    def _index(self) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
        """The hashes in rising order, and the position and the label of each."""
        hashes = np.fromiter(map(hash, self._labels), np.int64, len(self._labels))
        order = hashes.argsort().astype(np.int32)
        return hashes[order], order, np.fromiter(self._labels, object, len(order))[order]

    def numbers(self, labels: list[Label], default: float) -> NDArray[Any]:
        hashes, order, known = self._index
        own = np.fromiter(map(hash, labels), np.int64, len(labels))
        at = hashes.searchsorted(own).clip(max=len(hashes) - 1)
        texts = np.fromiter(labels, object, len(labels))
        is_known = known[at] == texts
        numbers = np.where(is_known, order[at].astype(np.int64) + self._first, default)
        for row in np.flatnonzero(~is_known & (hashes[at] == own)):  # Two labels share a hash.
            numbers[row] = self.get(labels[row], default)
        numbers[np.equal(texts, np.array(None))] = self._missing
        return numbers
