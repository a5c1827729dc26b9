"""Which fields of the records are features.

Unless they are named, a field becomes a feature with its first number. That is decided record by
record and kept in the checkpoint, so neither batch borders nor restarts can change it.
"""

from collections.abc import Container, Hashable, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from itertools import compress
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np

from streamscale.arrays import Flags, Floats
from streamscale.errors import INFINITE, CellError, DataError, SettingsError, brief
from streamscale.files.cells.number_format import NumberFormat
from streamscale.files.json import values
from streamscale.files.json.decoding import JsonDecoder
from streamscale.files.json.kernel import Allowed
from streamscale.files.json.nesting import Nesting
from streamscale.files.json.splicing import RecordText
from streamscale.kafka.connect import encoded_decimal_error
from streamscale.kafka.records import RECORD_TIME, Float32, Record
from streamscale.table.block import Block
from streamscale.table.categories import label_of
from streamscale.table.cleaning import Cleaning
from streamscale.table.kinds import ColumnFacts, Kind, are_booleans, kind_of, kind_of_column
from streamscale.table.missing import labels_among, words_in_column
from streamscale.table.numbers import is_missing
from streamscale.table.rows import Row
from streamscale.table.schema import Schema
from streamscale.table.table import Table

MOST_FIELDS = 10_000
_FEW_FEATURES = 64
_PLAIN = int, bool, str, float


class DecodedBatch(NamedTuple):
    """Some records, as the schema asked for them."""

    names: list[str]
    numbers: Floats
    cells: dict[Hashable, list[Any]]  # The values of the fields that are not read as numbers.
    rows: list[Row]  # The flat records, unless the kernel has read them.
    served: Sequence[bytes] = ()  # The values to publish, if those are ready.
    text: RecordText | None = None  # The kernel can keep it, but not for a part of the batch.

    @property
    def block(self) -> Block:
        # Adding 0 turns -0.0 into 0.0: the parsers differ on "-0". One layout gives the same bits.
        block = Block.of_matrix(self.names, np.add(self.numbers, 0.0, order="C"))
        block.requires_all_columns = False  # A record may lack any field.
        return block

    def chunk(self, schema: Schema) -> Table:
        """Return the features and the keys."""
        if not schema.has_categories:
            return Table.of_block(self.block).as_interpreted()
        columns: dict[Hashable, Any] = dict(zip(self.names, self.block.matrix().T, strict=True))
        columns |= {name: cells for name, cells in self.cells.items() if name != schema.target}
        table = Table.of_columns(columns, len(self.numbers))
        table.requires_all_columns = False
        return table.as_interpreted()

    def with_record_times(self, records: Sequence[Record]) -> "DecodedBatch":
        stamps = np.array([getattr(record, "timestamp", None) for record in records], np.float64)
        times: Any = stamps.astype("datetime64[ms]")
        return self._replace(cells=self.cells | {RECORD_TIME: times})

    def filled(self) -> set[Hashable]:
        """Return the fields that have a value in some record."""
        texts = [name for name, cells in self.cells.items() if not all(map(is_missing, cells))]
        counts = np.count_nonzero(~np.isnan(self.numbers), axis=0)
        return {*compress(self.names, counts), *texts}

    def non_booleans(self, known: Container[str]) -> list[str]:
        """Return the further fields that have a number other than 0 and 1."""
        places = [(name, at) for at, name in enumerate(self.names) if name not in known]
        return [name for name, at in places if not are_booleans(self.numbers[:, at])]

    def gaps(self, names: Container[Hashable]) -> Flags:
        """Tell which values of these fields are null or absent, in a row for each field."""
        numbers = np.isnan(self.numbers.T[[name in names for name in self.names]])
        columns = [cells for name, cells in self.cells.items() if name in names]
        return np.vstack([numbers, *([cell is None for cell in cells] for cells in columns)])

    def part(self, rows: slice) -> "DecodedBatch":
        cells = {name: values[rows] for name, values in self.cells.items()}
        return DecodedBatch(
            self.names, self.numbers[rows], cells, self.rows[rows], self.served[rows]
        )


@dataclass
class Fields:
    """The features of one checkpoint, and the other fields that it has met."""

    schema: Schema
    features: list[str]
    # Fields that have had no number yet, each with the place where it first held something else.
    # If the schema takes text, these are its categories.
    ignored: dict[str, str] = field(default_factory=dict)
    cleaning: Cleaning = field(default_factory=Cleaning)  # The estimator's `na` and signs.
    codes: list[str] = field(default_factory=list)  # The ignored whose numbers are ids or dates.

    def __post_init__(self) -> None:
        if self.schema.takes_dates:  # A record does not say which of its texts are dates.
            self.schema = replace(self.schema, takes_text=True)
        self.features = list(self.features)
        self.is_named = not self.schema.is_open
        self._settled = {*self.features, *self.schema.passthrough, *self.schema.verbatim}
        self._settled.update(self.texts(), self.codes)
        self._numeric = set(self.features)
        self._blank: set[str] = set()  # These have held only "", "NA" and the like so far.
        self.nesting = Nesting(self.schema.named_columns)
        self._formats: dict[str, NumberFormat] = {}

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
        """Among the fields that `--columns` lists, a number may be in quotes."""
        if self.schema.among is None:
            return kind_of(name, [_plain(value)]) is Kind.NUMBER
        number = values.number_of(value, self._format_of(name), self._is_named(name))
        is_id = kind_of_column(ColumnFacts(name, [str(value)]), is_listed=True) is Kind.ID
        return number is not None and number == number and not (is_id and self.schema.takes_text)

    def _is_blank(self, value: Any, name: str) -> bool:
        """A value that is missing in a field of any kind does not show what its field is for."""
        if not isinstance(value, str):
            return value is None
        if self.schema.takes_text:  # "NA" may be a category.
            return label_of(value) in {None, *labels_among(self._format_of(name).na)}
        return value.strip().lower() in self._format_of(name).missing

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

    def add(self, numeric: list[str], other: list[str], row: Row, place: str) -> None:
        self.codes += [name for name in other if values.is_number(row[name])]
        self.features += numeric
        self._numeric.update(numeric)
        self._blank.difference_update(numeric, other)
        self._settled.update(numeric, self.texts(other), self.codes)
        self.ignored |= dict.fromkeys(other, place)

    def _without_rounded_na(self, row: Row, names: list[Any]) -> Row:
        """Drop each value that is what a field of 32 bits makes of a number that means missing."""
        kept = dict(row)
        for name in names:
            if isinstance(value := row.get(name), Float32 | np.float32):
                with np.errstate(over="ignore"):
                    if value in np.array(self._format_of(name).missing_values, np.float32):
                        kept[name] = None
        return kept

    def _format_of(self, name: str) -> NumberFormat:
        if name not in self._formats:
            na, sign = words_in_column(self.cleaning.na, name), self.cleaning.signs.get(name)
            self._formats[name] = NumberFormat(na=na, unit=sign.unit if sign else "")
        return self._formats[name]

    def _decoder(self, names: list[str], *for_kernel: Any) -> JsonDecoder:
        formats = list(map(self._format_of, names))
        return JsonDecoder(names, formats, set(filter(self._is_named, names)), *for_kernel)

    def _cells(self, name: Any, column: list[Any]) -> list[Any]:
        """Return cells in which the values that the scaler remembers as missing are missing."""
        if not self.cleaning.na:
            return column
        words = labels_among(self._format_of(name).na)
        return [None if not values.is_nested(x) and label_of(x) in words else x for x in column]

    def read_rows(
        self, rows: list[Row], names: list[str], new_texts: Sequence[str] = ()
    ) -> tuple[DecodedBatch, dict[int, DataError]]:
        """Return parsed records as a batch, and the error of each that has a bad number."""
        read, verbatim = rows, self.verbatim(new_texts)
        if self.cleaning.na:
            read = [self._without_rounded_na(row, [*names, *verbatim]) for row in rows]
        numbers, is_bad = self._decoder(names).convert(read)
        cells = {
            name: self._cells(name, [_plain(row.get(name)) for row in read]) for name in verbatim
        }
        errors = {}
        for at in np.flatnonzero(is_bad.any(axis=0)).tolist():
            slot = is_bad[:, at].argmax()
            errors[at] = _bad_number(names[slot], rows[at][names[slot]], numbers[slot, at])
        for name, sign in self.cleaning.signs.items():
            for at, row in enumerate(read):
                try:
                    sign.read(_plain(row.get(name)), name, None)
                except CellError as error:
                    errors.setdefault(at, DataError(f"field {name!r}: {error.problem}"))
        return DecodedBatch(list(names), numbers.T, cells, rows), dict(sorted(errors.items()))

    def read_json(
        self, texts: list[Any], refused: Sequence[str] = (), *, keeps_text: bool = False
    ) -> DecodedBatch | None:
        """Return records as the kernel reads them, or None if one has anything new or odd, or has
        a field that is `refused`."""
        schema, verbatim = self.schema, tuple(map(str, self.verbatim()))
        if not (self.features or schema.has_categories) or set(map(type, texts)) != {bytes}:
            return None
        known = dict.fromkeys(() if self.is_named else self.ignored, Allowed.NO_NUMBER)
        known |= dict.fromkeys([*map(str, schema.passthrough), *self.codes], Allowed.ANYTHING)
        known |= dict.fromkeys(refused, Allowed.NOTHING)
        unknown = Allowed.MISSING_OR_NESTED if schema.takes_text else Allowed.MISSING
        unknown = Allowed.ANYTHING if self.is_named else unknown
        wanted = (*verbatim, *sorted(self._blank))
        decoder = self._decoder(self.features, wanted, self.nesting.opened, known, unknown)
        if (found := decoder.scan_records(texts, keeps_text)) is None:
            return None
        for name in self._blank:
            if not all(self._is_blank(cell, name) for cell in found.cells.pop(name)):
                return None
        cells: Any = {name: self._cells(name, column) for name, column in found.cells.items()}
        if not all(type(x) in _PLAIN and x == x for x in cells.get(schema.target, ())):
            return None
        return DecodedBatch(list(self.features), found.numbers.T, cells, [], text=found.text)


def _plain(cell: Any) -> Any:
    """Return a category or a label as plain JSON gives it, though it came from Avro or as text."""
    if type(cell) in (values.Number, Decimal, Float32):
        return float(cell)
    return str(cell) if type(cell) is UUID else cell


def _bad_number(name: str, value: Any, number: float) -> DataError:
    if not np.isinf(number):
        problem = f"{brief.repr(value)} is not a number"
        return encoded_decimal_error(value, name) or DataError(f"field {name!r}: {problem}")
    is_finite = isinstance(value, int | str) and "inf" not in str(value).lower()
    problem = "the value is too large for float64" if is_finite else INFINITE
    return DataError(f"field {name!r}: {problem}")
