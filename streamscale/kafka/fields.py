"""Which fields of the records are features.

Unless they are named, a field becomes a feature with its first number. That is decided record by
record and kept in the checkpoint, so neither batch borders nor restarts can change it.
"""

import math
import re
from collections.abc import Container, Hashable, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from streamscale.arrays import Floats
from streamscale.errors import INFINITE, DataError, SettingsError, brief
from streamscale.files.cells import missing, numbers
from streamscale.files.cells.names import name_key
from streamscale.files.cells.number_format import NumberFormat
from streamscale.files.json import kernel, values
from streamscale.files.json.kernel import Allowed
from streamscale.files.json.nesting import Nesting
from streamscale.kafka.connect import refuse_encoded_decimal
from streamscale.kafka.records import Float32
from streamscale.steps.origin import Origin
from streamscale.table.block import Block
from streamscale.table.categories import label_of, spellings_of
from streamscale.table.numbers import is_missing
from streamscale.table.rows import Row
from streamscale.table.schema import Schema
from streamscale.table.table import Table

MOST_FIELDS = 10_000
_FEW_FEATURES = 64
_ZERO_PADDED = re.compile(r"\s*0[0-9]").match
_PLAIN = int, bool, str, float


class DecodedBatch(NamedTuple):
    """Some records, as the schema asked for them."""

    names: list[str]
    numbers: Floats
    cells: dict[Hashable, list[Any]]  # The values of the fields that are not read as numbers.
    rows: list[Row]  # The flat records. Only a batch that is to be served is sure to have them.

    @property
    def block(self) -> Block:
        # Adding 0 turns -0.0 into 0.0: the parsers differ on "-0". One layout gives the same bits.
        block = Block.of_matrix(self.names, np.add(self.numbers, 0.0, order="C"))
        block.requires_all_columns = False  # A record may lack any field.
        return block

    def chunk(self, schema: Schema) -> Table:
        """Return the features and the keys."""
        if not schema.has_categories:
            return Table.of_block(self.block)
        columns: dict[Hashable, Any] = dict(zip(self.names, self.block.matrix().T, strict=True))
        columns |= {name: cells for name, cells in self.cells.items() if name != schema.target}
        table = Table.of_columns(columns, len(self.numbers))
        table.requires_all_columns = False
        return table

    def filled(self) -> set[Hashable]:
        """Return the fields that have a value in some record."""
        texts = [name for name, cells in self.cells.items() if not all(map(is_missing, cells))]
        counts = np.count_nonzero(~np.isnan(self.numbers), axis=0)
        return {*compress(self.names, counts), *texts}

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
    origin: Origin = field(default_factory=Origin)  # What a saved scaler knows of missing values.

    def __post_init__(self) -> None:
        self.features = list(self.features)
        self.is_named = not self.schema.is_open
        self._settled = {*self.features, *self.schema.passthrough, *self.schema.verbatim}
        self._settled.update(self.texts())
        self._numeric = set(self.features)
        self._blank: set[str] = set()  # These have held only "", "NA" and the like so far.
        self.nesting, self._formats = nesting_of(self.schema), dict[str, NumberFormat]()

    def texts(self, more: Sequence[str] = ()) -> list[str]:
        """Return the fields that are categories because their first value was no number."""
        return [*self.ignored, *more] if self.schema.takes_text else []

    def verbatim(self, more: Sequence[str] = ()) -> tuple[Hashable, ...]:
        """Return all fields that are delivered as they were written, given `more` new ones."""
        return (*self.schema.verbatim, *self.texts(more))

    def new_in(self, row: Row, numeric_elsewhere: Container[str]) -> tuple[list[str], list[str]]:
        """Return the fields that the row would add to the features, and to the ignored.

        A field that another partition has shown to be numeric is a feature whatever it holds, so
        that a partition's first record is judged like its later ones.
        """
        numeric: list[str] = []
        other: list[str] = []
        if self.is_named or self._settled.issuperset(row):
            return numeric, other
        for name, value in row.items():
            if name in self._settled or is_missing(value) or not self.schema.is_candidate(name):
                continue
            if not isinstance(name, str):
                raise DataError(f"the name of a field must be text, got {brief.repr(name)}")
            if self.schema.numeric is None and self._shows_number(value, name):
                numeric.append(name)
            elif name not in self.ignored and self._is_blank(value, name):
                self._blank.add(name)
            elif name not in self.ignored and not (
                self.schema.takes_text and values.is_nested(value)
            ):
                (numeric if name in numeric_elsewhere else other).append(name)
        if sum(map(len, [self.features, self.ignored, self._blank, numeric, other])) > MOST_FIELDS:
            raise SettingsError(
                f"the records have more than {MOST_FIELDS:,} different fields; "
                "name the features with --columns"
            )
        return numeric, other

    def _shows_number(self, value: Any, name: str) -> bool:
        """Among the fields that `--columns` lists, a number may be in quotes, unless like "007"."""
        if self.schema.among is None or values.is_number(value):
            return values.is_number(value)
        number = values.number_of(value, self._format_of(name), self._is_named(name))
        return number is not None and number == number and not _ZERO_PADDED(str(value))

    def _is_blank(self, value: Any, name: str) -> bool:
        """A value that is missing in a field of any kind does not show what its field is for."""
        if not isinstance(value, str):
            return value is None
        if self.schema.takes_text:  # "NA" may be a category.
            return not value.strip() or label_of(value) in self._listed_labels(name)
        return value.strip().lower() in self._format_of(name).missing

    def _listed_labels(self, name: str) -> frozenset[str]:
        """Return the categories that `--na` makes missing in a field."""
        return spellings_of(filter(None, map(label_of, self._format_of(name).na)))

    def _is_named(self, name: str) -> bool:
        """Only in a field that is named as a number are true and false numbers."""
        schema = self.schema
        return name in schema.named_features or (schema.among is not None and not schema.takes_text)

    def names_with(self, row: Row, numeric: list[str]) -> list[str]:
        """Return the features to learn from a row that has new fields. If there are many features,
        return only those that the row has, so that the absent ones cost no time."""
        if len(self.features) <= _FEW_FEATURES:
            return self.features + numeric
        return [name for name in row if name in self._numeric] + numeric

    def add(self, numeric: list[str], other: list[str], place: str) -> None:
        self.features += numeric
        self._numeric.update(numeric)
        self._blank.difference_update(numeric, other)
        self._settled.update(numeric, self.texts(other))
        self.ignored |= dict.fromkeys(other, place)

    def numbers(self, row: Row, names: list[str]) -> list[float]:
        found: list[Any] = list(map(row.get, names))
        if set(map(type, found)) != {float}:
            found = [
                value if type(value) is float else self._as_float(value, name)
                for name, value in zip(names, found, strict=True)
            ]
        if any(map(math.isinf, found)):
            for name, value in zip(names, found, strict=True):
                if math.isinf(value) and value not in self._format_of(name).missing_values:
                    cell = row[name]
                    is_finite = isinstance(cell, int | str) and "inf" not in str(cell).lower()
                    problem = "the value is too large for float64" if is_finite else INFINITE
                    raise DataError(f"field {name!r}: {problem}")
        return found

    def _as_float(self, value: Any, name: str) -> float:
        if value is None or self._is_rounded_na(value, name):
            return math.nan
        if (number := values.number_of(value, self._format_of(name), self._is_named(name))) is None:
            refuse_encoded_decimal(value, name)
            raise DataError(f"field {name!r}: {brief.repr(value)} is not a number")
        return number

    def _is_rounded_na(self, value: Any, name: str) -> bool:
        """Tell whether a value is what a field of 32 bits makes of a number that means missing."""
        if not isinstance(value, Float32 | np.float32):
            return False
        with np.errstate(over="ignore"):
            return value in np.array(self._format_of(name).missing_values, np.float32)

    def _format_of(self, name: str) -> NumberFormat:
        if name not in self._formats:
            na = self.origin.na + missing.own_values(self.origin.na, name, ())
            self._formats[name] = NumberFormat(
                na=na, unit=self.origin.units.get(name_key(name), "")
            )
        return self._formats[name]

    def batch(
        self, names: list[str], matrix: Floats, cells: dict[Any, list[Any]], rows: list[Row]
    ) -> DecodedBatch:
        """Return a batch in which the values that the scaler remembers as missing are missing."""
        if self.origin.na:
            for name, column in zip(names, matrix.T, strict=True):
                numbers.drop_sentinels(column, self._format_of(name))
            for name, column in cells.items():
                words = self._listed_labels(name)
                for index, cell in enumerate(column):
                    is_listed = not values.is_nested(cell) and label_of(cell) in words
                    if is_listed or self._is_rounded_na(cell, name):
                        column[index] = None
                    elif type(cell) is Float32:
                        column[index] = float(cell)
        return DecodedBatch(names, matrix, cells, rows)

    def read_json(self, texts: list[Any]) -> DecodedBatch | None:
        """Return records as the kernel reads them, or None if one has anything new or odd."""
        schema, verbatim = self.schema, tuple(map(str, self.verbatim()))
        if not (self.features or schema.has_categories) or set(map(type, texts)) != {bytes}:
            return None
        if self.origin.units:  # The kernel would take a number in quotes that lacks its unit.
            return None
        known = dict.fromkeys(() if self.is_named else self.ignored, Allowed.NO_NUMBER)
        known |= dict.fromkeys(map(str, schema.passthrough), Allowed.ANYTHING)
        unknown = Allowed.MISSING_OR_NESTED if schema.takes_text else Allowed.MISSING
        plan = kernel.Plan(
            tuple(self.features),
            (*verbatim, *sorted(self._blank)),
            self.nesting.opened,
            tuple(known.items()),
            Allowed.ANYTHING if self.is_named else unknown,
            takes_booleans=self.is_named and not self.origin.na,
        )
        if (found := kernel.read(texts, plan, values.parse)) is None:
            return None
        for name in self._blank:
            if not all(self._is_blank(cell, name) for cell in found.cells.pop(name)):
                return None
        batch = self.batch(list(self.features), found.numbers, found.cells, [])
        targets = batch.cells.get(schema.target, ())
        return batch if all(type(x) in _PLAIN and x == x for x in targets) else None


def nesting_of(schema: Schema) -> Nesting:
    return Nesting(schema.named_columns)
