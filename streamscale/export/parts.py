"""The kinds of parts that a plan has, each of which maps some columns."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from streamscale.arrays import Ints
from streamscale.encoders.function import Code
from streamscale.scalers.functions.ranks import Ranks
from streamscale.scalers.imported import Parameters
from streamscale.table.categories import Label
from streamscale.table.keys import Group
from streamscale.table.label_rule import LabelRule
from streamscale.table.schema import Names


class TextColumn(NamedTuple):
    """An input column of categories or keys."""

    name: Hashable
    labels: list[str]  # Those that mean something to the estimator.
    rule: LabelRule  # Its missing words include the values of `--na`.
    is_encoded: bool = True  # If so, an encoder reads it, which may take 1 for "true".
    is_whole: bool = False  # If so, a number with a fraction is refused.


class Groups(NamedTuple):
    keys: list[TextColumn]
    groups: list[Group]
    refuses_unseen: bool


@dataclass(frozen=True, eq=False)
class Part:
    names: list[Hashable]  # The columns that it replaces.

    @property
    def outputs(self) -> Names:
        return self.names

    @property
    def texts(self) -> list[TextColumn]:
        """The columns that it reads as categories."""
        return []

    @property
    def reads(self) -> list[Hashable]:
        return [*self.names, *(column.name for column in self.texts)]


@dataclass(frozen=True, eq=False)
class Numbers(Part):
    """Numeric columns that go through one kind of function. Each output has its input's name."""

    parameters: Parameters
    slots: Ints  # Indices into those, of shape (groups + 1, columns). The last row is pooled.
    grouping: Groups | None = None
    is_normal: bool = False  # If so, a rank goes on to its normal score.
    margin: float = 0.0  # A value this close to the first or the last knot counts as that knot.
    refuses_values: bool = False  # If so, these columns had no value to learn from.

    @property
    def texts(self) -> list[TextColumn]:
        return [] if self.grouping is None else self.grouping.keys

    def only(self, names: list[Hashable]) -> "Numbers":
        """Keep just these columns' knots, since others are values of columns that are not used."""
        places = {name: at for at, name in enumerate(self.names)}
        slots, ranks = self.slots[:, [places[name] for name in names]], self.parameters
        if isinstance(ranks, Ranks):
            sizes, is_used = np.diff(ranks.starts), np.isin(np.arange(len(ranks.fill)), slots)
            values, low, high = (array[is_used.repeat(sizes)] for array in ranks[1:4])
            ranks = Ranks(np.append(0, (sizes * is_used).cumsum()), values, low, high, ranks.fill)
        return replace(self, names=names, parameters=ranks, slots=slots)


@dataclass(frozen=True, eq=False)
class Encoded(Part):
    """One column of categories."""

    column: TextColumn
    code: Code
    is_one_hot: bool
    is_sparse: bool

    @property
    def outputs(self) -> Names:
        return self.code.names

    @property
    def texts(self) -> list[TextColumn]:
        return [self.column]

    @property
    def places(self) -> dict[Label, int]:
        """The number of each label that was kept, and of None."""
        words = self.column.rule.missing_words
        return {label: at for label, at in self.code.places.items() if label not in words}


@dataclass(frozen=True, eq=False)
class Logged(Part):
    """The signed logarithm of one column."""


@dataclass(frozen=True, eq=False)
class Binned(Part):
    edges: list[float]  # Of one column. A value on one of them is in the upper bin.


@dataclass(frozen=True, eq=False)
class Dated(Part):
    column: TextColumn
    parts: tuple[str, ...]
    date_format: str | None

    @property
    def outputs(self) -> Names:
        return [f"{self.column.name}.{part}" for part in self.parts]


@dataclass(frozen=True, eq=False)
class Combined(Part):
    columns: list[TextColumn]

    @property
    def texts(self) -> list[TextColumn]:
        return self.columns


@dataclass(frozen=True, eq=False)
class Crossed(Combined):
    @property
    def outputs(self) -> Names:
        return ["*".join(str(column.name) for column in self.columns)]

    def pieces(self, labels: Sequence[Label]) -> tuple[list[TextColumn], dict[str, Group]]:
        """Return the columns with what these labels have of each, and each label's pieces."""
        split = {
            label: tuple(
                x.replace("%2A", "*").replace("%25", "%") or None for x in label.split("*")
            )
            for label in labels
            if label and label.count("*") == len(self.columns) - 1
        }
        columns = [
            column._replace(labels=sorted({x for own in split.values() if (x := own[at])}))
            for at, column in enumerate(self.columns)
        ]
        return columns, split


@dataclass(frozen=True, eq=False)
class Hashed(Combined):
    n_features: int

    @property
    def outputs(self) -> Names:
        """No later step sees them."""
        return []


Stage = list[Part]
