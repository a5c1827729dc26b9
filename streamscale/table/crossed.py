"""The cells of a column that pairs the categories of others."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from streamscale.arrays import Ints
from streamscale.table.categories import Categories
from streamscale.table.text_labels import as_piece


class CrossedCells:
    """It can be read like a pandas categorical. A hash needs only the `parts`, so the labels of
    the pairs are not written out until they are asked for."""

    def __init__(self, parts: Sequence[Categories]) -> None:
        self.parts = parts

    def __len__(self) -> int:
        return len(self.parts[0].codes)

    def __getitem__(self, rows: slice | Ints) -> "CrossedCells":
        return CrossedCells([Categories(labels, codes[rows]) for labels, codes in self.parts])

    take = __getitem__

    def __iter__(self) -> Iterator[str]:
        return iter(list(self.categories[self.codes]))

    @functools.cached_property
    def _distinct(self) -> tuple[Any, Ints]:
        """The labels, and the index of each row's."""
        labels, codes = None, np.zeros(len(self), np.int64)
        for part in self.parts:
            pairs, codes = np.unique(codes * len(part.labels) + part.codes, return_inverse=True)
            earlier, own = np.divmod(pairs, len(part.labels) or 1)
            pieces = np.fromiter(map(as_piece, part.labels), object)[own]
            labels = pieces if labels is None else (labels + "*")[earlier] + pieces
        return labels, codes

    @property
    def categories(self) -> Any:
        return self._distinct[0]

    @property
    def codes(self) -> Ints:
        return self._distinct[1]

    def arrow(self) -> Any:
        import pyarrow as pa

        return pa.array(self.categories, pa.string()).take(self.codes)
