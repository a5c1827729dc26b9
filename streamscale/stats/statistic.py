"""The interface of every statistic."""

from typing import Any, Protocol, Self

from streamscale.arrays import Flags, Floats
from streamscale.rollback import Rollback
from streamscale.storage import Document
from streamscale.table.block import Chunk, Names
from streamscale.table.features import Features, Match
from streamscale.table.schema import Schema


class Statistic(Protocol):
    """What is remembered of the rows so far, for each column.

    A statistic finds columns by their slots. A slot that was only reserved is empty. Each update
    is atomic: after a bad value and after Ctrl-C alike, it was made wholly or not at all.
    """

    forgets: bool = False  # If so, the order of the rows matters, and parts cannot be merged.
    takes_sparse: bool = False
    is_imported: bool = False  # If so, it brings its mapping from another library.
    takes_any_weight: bool = True  # If not, a sample weight must be a whole number.
    # If so, every column of the data has a slot, and the statistic chooses among them by name.
    takes_whole_table: bool = False
    parameters: tuple[Any, ...] = ()  # The arguments that it was made with.
    settings_in_words: str = "setting"  # What a message calls the settings behind the parameters.

    def empty_copy(self) -> Self:
        return type(self)(*self.parameters)

    def is_like(self, other: "Statistic") -> bool:
        """Tell whether the other statistic learns in the same way."""
        return type(self) is type(other) and self.parameters == other.parameters

    def select(self, chunk: Chunk, schema: Schema) -> Any:
        """Return what `update` takes of a chunk: a `Block` of floats, or a `Table` of any cells."""
        return chunk.select(schema)

    def schema(self, features: Features) -> Schema:
        """Return the schema that asks a file or a topic for just the columns that were learned."""
        return features.schema

    def ranges(self, width: int) -> Floats | None:
        """Return a row for each slot with its least and greatest value, if they are numbers."""
        return None

    def narrowed_to(self, row: Any) -> Self:
        """Return a view with only as much as it takes to map this `Table` of one row."""
        return self

    def for_learning(self) -> "Statistic":
        """Return this statistic or, if it was imported, one that can learn. Raise if none can."""
        return self

    @property
    def rows(self) -> int:
        """The number of rows learned, not counting those of weight 0."""

    def has_values(self, width: int) -> Flags:
        """Tell for each of the first `width` slots whether any value of it is remembered."""

    def reserve(self, match: Match, n_rows: int) -> None:
        """Make room for these columns, and `n_rows` more rows. Nothing that was learned changes."""

    def update(self, block: Any, match: Match, weights: Floats | None) -> None:
        """Learn one row or many, of which at least one has a positive weight."""
        with Rollback() as rollback:
            self.update_within(rollback, block, match, weights)

    def update_within(
        self, rollback: Rollback, block: Any, match: Match, weights: Floats | None
    ) -> None:
        """Learn rows as a part of a larger atomic step, whose rollback must be able to undo it."""

    def merge(self, other: Self, match: Match, names: Names) -> None:
        """Take in the rows of `other`, whose columns have these slots here, and these names."""

    def export(self, width: int) -> Document:
        """Return the state of the first `width` slots, as the saved format has it."""

    def restore(self, saved: Document, width: int) -> None:
        """Fill an empty statistic from what `export` gave, refusing what is impossible."""

    def check_columns(self, features: Features) -> None:
        """Refuse a restored statistic that names other columns than its transformer does."""
        return  # Most statistics name no columns.
