"""The interface of every statistic."""

from typing import Protocol, Self

from streamscale.arrays import Flags, Floats, Ints
from streamscale.inputs.block import Block, Names
from streamscale.inputs.features import Match
from streamscale.rollback import Undo
from streamscale.storage import Document


class Statistic(Protocol):
    """What is remembered of the rows so far, for each column.

    A statistic knows columns only by their slots. A slot that was only reserved is empty. Each
    update is atomic: after a bad value and after Ctrl-C alike, it was made wholly or not at all.
    """

    forgets: bool = False  # If so, the order of the rows matters, and parts cannot be merged.
    takes_sparse: bool = False
    parameters: tuple[object, ...] = ()  # The arguments that it was made with.

    def empty_copy(self) -> Self:
        return type(self)(*self.parameters)

    def is_like(self, other: "Statistic") -> bool:
        """Tell whether the other statistic learns in the same way."""
        return type(self) is type(other) and self.parameters == other.parameters

    @property
    def rows(self) -> int:
        """The number of rows learned, not counting those of weight 0."""

    def has_values(self, width: int) -> Flags:
        """Tell for each of the first `width` slots whether any value of it is remembered."""

    def reserve(self, match: Match, n_rows: int) -> None:
        """Make room for these columns, and `n_rows` more rows. Nothing that was learned changes."""

    def update(self, block: Block, match: Match, weights: Floats | None) -> None:
        """Learn one row or many, of which at least one has a positive weight."""

    def merge(self, other: Self, match: Match, names: Names) -> None:
        """Take in the rows of `other`, whose columns have these slots here, and these names."""

    def snapshot(self, slots: Ints, n_rows: int) -> Undo:
        """Return a function that undoes the learning of up to `n_rows` rows in these slots. It
        copies only what those rows can change, so it serves where a whole copy would be slow."""

    def export(self, width: int) -> Document:
        """Return the state of the first `width` slots, as the saved format has it."""

    def restore(self, saved: Document, width: int) -> None:
        """Fill an empty statistic from what `export` gave, refusing what is impossible."""
