"""The interface of every mapping, and how it meets the user's containers."""

import abc
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from streamscale.arrays import Flags, Ints
from streamscale.errors import CellError, DataError, listing, without_row_number
from streamscale.inputs.block import Block
from streamscale.inputs.dispatch import as_chunk
from streamscale.inputs.features import Features
from streamscale.inputs.rows import Row, keys_of
from streamscale.schema import Schema

PASS_THROUGH = -1  # In place of a slot: the column stays as it is.


class Inputs(NamedTuple):
    """What a mapping takes."""

    schema: Schema  # It picks the columns of a chunk to map.
    features: Features  # Those that were learned.
    has_values: Flags  # For each feature, whether any value of it was learned.
    owner: str  # What messages call the transformer.
    sparse_error: str | None  # The message that refuses a sparse matrix, or None to accept it.


@dataclass(frozen=True, eq=False)
class ColumnMapping(abc.ABC):
    """What a transformer has learned, as plain numbers that later learning does not change."""

    inputs: Inputs

    @abc.abstractmethod
    def apply(self, block: Block, slots: Ints, *, inverse: bool = False) -> Block:
        """Return a new block of the output. A slot past the features was never learned."""

    def transform(self, X: Any, *, inverse: bool = False, strict: bool = True) -> Any:
        """Return `X` mapped, in the same kind of container.

        A feature that was never learned is an error if `strict`, and otherwise becomes 0.
        """
        inputs, chunk = self.inputs, as_chunk(X)
        positions = chunk.positions_of(inputs.schema)
        block = chunk.numbers(positions)
        slots = inputs.features.match(block, inputs.owner).slots
        if strict:
            if chunk.width and not block.width and block.is_ordered:
                wanted = listing(inputs.schema.numeric or ())
                raise DataError(f"the data has none of the columns {wanted}")
            self._refuse_unlearned(block, slots)
        return chunk.replaced(positions, self.apply(block, slots, inverse=inverse))

    def transform_one(self, x: Row) -> dict[Any, Any]:
        """Return one row mapped. A missing value is left out, and an unlearned feature is 0."""
        keys_of(x)
        with without_row_number():
            row = self.transform(x, strict=False)
        is_numeric = self.inputs.schema.is_numeric
        return {name: y for name, y in row.items() if not (is_numeric(name) and np.isnan(y))}

    def refuse_unlearned(self, block: Block) -> None:
        """Raise an error if the block has a column, or a value, whose feature was never learned."""
        self._refuse_unlearned(block, self.inputs.features.match(block, self.inputs.owner).slots)

    def _refuse_unlearned(self, block: Block, slots: Ints) -> None:
        owner, is_unknown = self.inputs.owner, slots >= self.inputs.features.width
        if is_unknown.any():
            unknown = map(block.name_at, np.flatnonzero(is_unknown).tolist())
            raise DataError(
                f"{owner} never learned {listing(unknown)}; leave such columns out, or name the "
                "features in columns=[...] so that the others pass through"
            )
        empty = np.flatnonzero(~self.inputs.has_values[slots])
        if len(empty) and (found := block.first_value(empty)):
            problem = f"{owner} knows no value of this column, so it cannot scale one"
            raise CellError(problem, block.name_at(found[0]), found[1])
