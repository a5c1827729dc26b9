"""Which fields of the records are features.

Unless they are named, a field becomes a feature with its first number. That is decided record by
record and kept in the checkpoint, so neither batch borders nor restarts can change it.
"""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from streamscale.arrays import Floats
from streamscale.errors import INFINITE, DataError, SettingsError, brief
from streamscale.files.jsonl import Number
from streamscale.inputs.block import Block
from streamscale.inputs.numbers import is_missing
from streamscale.inputs.rows import Row
from streamscale.inputs.table import Table
from streamscale.schema import Schema

MOST_FIELDS = 10_000


class DecodedBatch(NamedTuple):
    """Some records, as the schema asked for them."""

    names: list[str]
    numbers: Floats
    cells: dict[Hashable, list[Any]]  # The values of the fields that are not read as numbers.
    rows: list[Row]  # The whole records. Only a batch that is to be served is sure to have them.

    @property
    def block(self) -> Block:
        # Adding 0 turns -0.0 into 0.0: the parsers differ on "-0". One layout gives the same bits.
        return Block.of_matrix(self.names, np.add(self.numbers, 0.0, order="C"))

    def chunk(self, schema: Schema) -> Block | Table:
        """Return the features and the keys."""
        if not schema.has_categories:
            return self.block
        columns: dict[Hashable, Any] = dict(zip(self.names, self.block.matrix().T, strict=True))
        columns |= {name: cells for name, cells in self.cells.items() if name != schema.target}
        table = Table.of_columns(columns, len(self.numbers))
        table.is_ordered = False
        return table

    def part(self, rows: slice) -> "DecodedBatch":
        cells = {name: values[rows] for name, values in self.cells.items()}
        return DecodedBatch(self.names, self.numbers[rows], cells, self.rows[rows])


@dataclass
class Fields:
    """The features of one checkpoint, and the other fields that it has met."""

    schema: Schema
    features: list[str]
    # Fields that have had no number yet, each with the place where it first held something else.
    # If the schema takes text, these are its categories.
    ignored: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.is_named = not self.schema.is_open
        self._settled = {*self.features, *self.schema.passthrough, *self.schema.verbatim}
        self._settled.update(self.texts())

    def texts(self, more: Sequence[str] = ()) -> list[str]:
        """Return the fields that are categories because their first value was no number."""
        return [*self.ignored, *more] if self.schema.takes_text else []

    def verbatim(self, more: Sequence[str] = ()) -> tuple[Hashable, ...]:
        """Return all fields that are delivered as they were written, given `more` new ones."""
        return (*self.schema.verbatim, *self.texts(more))

    def new_in(self, row: Row) -> tuple[list[str], list[str]]:
        """Return the fields that the row would add to the features, and to the ignored."""
        numeric: list[str] = []
        other: list[str] = []
        if self.is_named or self._settled.issuperset(row):
            return numeric, other
        for name, value in row.items():
            if name in self._settled or is_missing(value) or not self.schema.is_candidate(name):
                continue
            if not isinstance(name, str):
                raise DataError(f"the name of a field must be text, got {brief.repr(name)}")
            if _is_number(value) and self.schema.numeric is None:
                numeric.append(name)
            elif name not in self.ignored:
                other.append(name)
        if len(self.features) + len(self.ignored) + len(numeric) + len(other) > MOST_FIELDS:
            raise SettingsError(
                f"the records have more than {MOST_FIELDS:,} different fields; "
                "name the features with --columns"
            )
        return numeric, other

    def add(self, numeric: list[str], other: list[str], place: str) -> None:
        self.features = [*self.features, *numeric]
        self._settled.update(numeric, self.texts(other))
        for name in numeric:
            self.ignored.pop(name, None)
        self.ignored |= dict.fromkeys(other, place)

    def numbers(self, row: Row, names: list[str]) -> list[float]:
        values: list[Any] = list(map(row.get, names))
        if set(map(type, values)) != {float}:
            values = [
                value if type(value) is float else self._as_float(value, name)
                for name, value in zip(names, values, strict=True)
            ]
        if any(map(math.isinf, values)):
            name = next(n for n, value in zip(names, values, strict=True) if math.isinf(value))
            raise DataError(f"field {name!r}: {INFINITE}")
        return values

    def _as_float(self, value: Any, name: str) -> float:
        if _is_number(value) or (
            name in self.schema.named_features and isinstance(value, bool | np.bool_)
        ):
            try:
                return float(value)
            except OverflowError:
                raise DataError(f"field {name!r}: the value is too large for float64") from None
        if is_missing(value):
            return math.nan
        raise DataError(f"field {name!r}: {brief.repr(value)} is not a number")


def _is_number(value: object) -> bool:
    if type(value) in (int, float, Number):
        return True
    return isinstance(value, Real | Decimal) and not isinstance(value, bool)
