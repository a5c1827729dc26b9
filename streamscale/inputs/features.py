"""The features that an estimator has learned, and how input columns are matched to them."""

import warnings
from collections.abc import Hashable
from typing import NamedTuple, Self

import numpy as np

from streamscale.arrays import Ints
from streamscale.errors import DataError, listing
from streamscale.inputs.block import Block, Names
from streamscale.storage import Document, require, saved_count


class Match(NamedTuple):
    """The slot of each input column. New columns get the slots that they would take."""

    slots: Ints
    new: Names | None  # None: the columns are unnamed, and are the first to be learned.
    width: int  # With the new columns.


class Features:
    """An append-only list of features. `names` is None once they were learned by position."""

    def __init__(self) -> None:
        self.names: list[Hashable] | None = []
        self.width = 0
        self.slots: dict[Hashable, int] = {}

    def match(self, block: Block, owner: object) -> Match:
        if block.names is not None:
            if self.names is not None or all(map(self._is_position, block.names)):
                return self.match_names(block.names, owner)
            if block.width != self.width or not block.is_ordered:
                raise self._unnamed_error(block.names, owner)
            warnings.warn(
                f"X has feature names, but {owner} was fitted without feature names, "
                "so columns are matched by position",
                stacklevel=4,
            )
        if not self.width:
            return Match(np.arange(block.width), None, block.width)
        if block.width != self.width:
            raise DataError(
                f"X has {block.width} features, but {owner} is expecting {self.width} features "
                "as input; columns without names are matched by position"
            )
        return Match(np.arange(self.width), (), self.width)

    def match_names(self, names: Names, owner: object) -> Match:
        if self.names is None:
            if not all(map(self._is_position, names)):
                raise self._unnamed_error(names, owner)
            return Match(np.array(names, dtype=np.int64), (), self.width)
        if names == self.names:
            return Match(np.arange(self.width), (), self.width)
        known = self.slots
        new = {name: 0 for name in names if name not in known}
        for slot, name in enumerate(new, self.width):
            new[name] = slot
        slots = [known[name] if name in known else new[name] for name in names]
        return Match(np.array(slots, dtype=np.int64), list(new), self.width + len(new))

    def _is_position(self, name: object) -> bool:
        return isinstance(name, int | np.integer) and 0 <= int(name) < self.width

    def _unnamed_error(self, names: Names, owner: object) -> DataError:
        return DataError(
            f"{owner} learned {self.width} columns without names, so it cannot match "
            f"{listing(names)}; fit it on a frame or on dicts, or pass an array"
        )

    def adopt(self, match: Match) -> None:
        """Add the new columns of a match, once they have been learned."""
        if match.new is None:
            self.names = None
        elif self.names is not None:
            self.slots.update(zip(match.new, range(self.width, match.width), strict=True))
            self.names.extend(match.new)
        self.width = match.width

    def labels(self) -> Names:
        return range(self.width) if self.names is None else self.names

    def copy(self) -> Self:
        twin = type(self)()
        twin.adopt(Match(np.empty(0, np.int64), self.names, self.width))
        return twin

    def export(self) -> Document:
        return {"n_features": self.width, "names": self.names and list(self.names)}

    def restore(self, saved: Document) -> None:
        width, names = saved_count(saved, "n_features"), saved["names"]
        if names is not None:
            require(isinstance(names, list), "names is not a list")
            require(len(set(names)) == len(names) == width, "names repeat, or some are lost")
        self.adopt(Match(np.empty(0, np.int64), names, width))
