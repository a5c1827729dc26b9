"""The features that an estimator has learned, and how input columns are matched to them."""

import functools
import warnings
from collections.abc import Hashable
from typing import NamedTuple, Protocol

import numpy as np

from streamscale.arrays import NONE, Ints
from streamscale.errors import DataError, listing
from streamscale.lazy import LazyNames
from streamscale.rollback import Undo
from streamscale.storage import Document, require, saved_count
from streamscale.table.schema import Names, Schema

_MOST_UNNAMED = 10_000_000


def positional_names(width: int) -> tuple[str, ...]:
    """Return the names that the columns of a file without a header get."""
    return tuple(f"column_{index + 1}" for index in range(width))


class Header(Protocol):
    """What a table or a block says of its columns."""

    names: Names | None
    width: int
    requires_all_columns: bool


class Match(NamedTuple):
    """The slot of each input column. New columns get the slots that they would take."""

    slots: Ints
    new: Names | None  # None if the columns are unnamed, and are the first to be learned.
    width: int  # The number of features, with the new columns.


def _own(names: Names) -> list[Hashable] | LazyNames:
    """Return names that nobody else can change."""
    return names if isinstance(names, LazyNames) else list(names)


def _are_distinct(names: Names) -> bool:
    """A set of a million names takes far more memory than their hashes, which nearly always do."""
    hashes = np.sort(np.fromiter(map(hash, names), np.int64, len(names)))
    return bool((hashes[1:] != hashes[:-1]).all()) or len(set(names)) == len(names)


class Features:
    """A list of features. A feature's place in it is its slot in every array of the estimator.

    `names` is None if the features were learned by position.
    """

    # scikit-learn forgets the labels of a frame's columns if they are integers. In a scaler that
    # was imported from it, a label therefore says nothing about the position.
    requires_order = False
    # In a model from `fit` or `train`, the features that had a value in every row.
    never_missing: Names = ()

    def __init__(self, names: Names | None = (), width: int = 0) -> None:
        self.names = None if names is None else _own(names)
        self.width = width

    @functools.cached_property
    def slots(self) -> dict[Hashable, int]:
        """The slot of each name. A layer with a million one-hot features may never need them."""
        return {name: slot for slot, name in enumerate(self.names or ())}

    def labels(self) -> Names:
        """Return the names, or else the positions."""
        return range(self.width) if self.names is None else self.names

    def slots_of(self, names: Names) -> Ints:
        """Return the slot of each of a dict's keys, or NONE for one that is no feature."""
        if self.names is None:
            return np.array([n if self._is_position(n) else NONE for n in names], np.int64)
        return np.array([self.slots.get(name, NONE) for name in names], np.int64)

    def matches_keys(self, keys: Names) -> bool:
        """Tell whether a dict's keys can be matched one by one, in any order."""
        is_named = self.names is not None
        return is_named or (not self.requires_order and all(map(self._is_position, keys)))

    def among(self, names: Names) -> Names:
        """Return those of some names that may be features."""
        return names if self.names is None else [name for name in names if name in self.slots]

    @functools.cached_property
    def schema(self) -> Schema:
        """The schema that asks for just these features."""
        if self.names is not None:
            return Schema(tuple(self.names))
        return Schema(positional_names(self.width), by_position=True)

    def match(self, block: Header, owner: object) -> Match:
        if block.names is not None and not self._goes_by_order(block):
            if self.names is not None or all(map(self._is_position, block.names)):
                return self.match_names(block.names, owner)
            if block.width != self.width or not block.requires_all_columns:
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
            if self.requires_order and list(names) != list(range(self.width)):
                raise DataError(
                    f"{owner} came from scikit-learn, which kept only the order of its columns, so "
                    f"it cannot match the keys {listing(names)}; pass a frame or an array that "
                    f"has all {self.width} columns in the order of training"
                )
            return Match(np.array(names, dtype=np.int64), (), self.width)
        if names == self.names:
            return Match(np.arange(self.width), (), self.width)
        if not self.width:
            return Match(np.arange(len(names)), _own(names), len(names))
        known = self.slots
        unknown = (name for name in names if name not in known)
        new = {name: slot for slot, name in enumerate(unknown, self.width)}
        slots = [known[name] if name in known else new[name] for name in names]
        return Match(np.array(slots, dtype=np.int64), list(new), self.width + len(new))

    def _goes_by_order(self, block: Header) -> bool:
        is_numbered = (isinstance(name, int | np.integer) for name in block.names or ())
        return self.requires_order and block.requires_all_columns and all(is_numbered)

    def _is_position(self, name: object) -> bool:
        return isinstance(name, int | np.integer) and 0 <= int(name) < self.width

    def _unnamed_error(self, names: Names, owner: object) -> DataError:
        return DataError(
            f"{owner} learned {self.width} columns without names, so it cannot match "
            f"{listing(names)}; fit it on a frame or on dicts, or pass an array"
        )

    def copy(self) -> "Features":
        """Return the features as they are now, without a way to add more."""
        features = Features(self.names, self.width)
        features.requires_order = self.requires_order
        return features

    def export(self) -> Document:
        order = {"requires_order": True} if self.requires_order else {}
        whole = {"never_missing": list(self.never_missing)} if self.never_missing else {}
        return {"n_features": self.width, "names": self.names and _own(self.names)} | order | whole


class GrowingFeatures(Features):
    """The features of an estimator that is learning."""

    @classmethod
    def restored(cls, saved: Document, *, of_table: bool = False) -> "GrowingFeatures":
        """With `of_table`, the width gets a limit, because no saved array has that length."""
        width, names = saved_count(saved, "n_features"), saved["names"]
        require(names is not None or not of_table or width <= _MOST_UNNAMED, "it is too wide")
        if names is not None:
            require(isinstance(names, list | LazyNames), "names is not a list")
            require(len(names) == width and _are_distinct(names), "names repeat, or some are lost")
        features = cls(names, width)
        features.requires_order = names is None and saved.get("requires_order") is True
        if whole := saved.get("never_missing"):
            require(NONE not in features.slots_of(whole), "never_missing lists no feature")
            features.never_missing = tuple(whole)
        return features

    def note_never_missing(self, names: Names) -> None:
        """Take those of these names that are features, in the order of their slots."""
        slots = sorted(set(self.slots_of(names).tolist()) - {NONE})
        self.never_missing = tuple(map(self.labels().__getitem__, slots))

    def add(self, match: Match) -> None:
        """Add the new columns of a match."""
        if match.new is None:
            self.names = None
        elif match.new and self.names is not None:
            if isinstance(self.names, LazyNames) or not self.width:
                self.names = [*self.names, *match.new] if self.width else _own(match.new)
            else:
                self.names.extend(match.new)
            if "slots" in vars(self):
                self.slots.update(zip(match.new, range(self.width, match.width), strict=True))
        if match.width != self.width:
            self.width = match.width
            vars(self).pop("schema", None)

    def without(self, names: Names) -> tuple["GrowingFeatures", Ints]:
        """Return the other features, and the slots that they have here."""
        gone = set(names)
        kept = [name for name in self.labels() if name not in gone]
        return GrowingFeatures(kept, len(kept)), self.slots_of(kept)

    def snapshot(self) -> Undo:
        """Return a function that takes away the features added from now on."""
        names, width, never_missing = self.names, self.width, self.never_missing

        def undo() -> None:
            if self.names is not names:
                vars(self).pop("slots", None)
            if isinstance(names, list):
                for name in names[width:]:
                    vars(self).get("slots", {}).pop(name, None)
                del names[width:]
            self.names, self.width, self.never_missing = names, width, never_missing
            vars(self).pop("schema", None)

        return undo
