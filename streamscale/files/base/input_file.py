"""The base class of an open input file."""

import abc
import re
from collections.abc import Container, Generator, Hashable, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from streamscale.arrays import Floats
from streamscale.errors import DataError, SettingsError, listing
from streamscale.files.base import cell_advice
from streamscale.files.base.batch import BadCells, FileBatch
from streamscale.files.base.faults import BadRows
from streamscale.files.cells import numbers
from streamscale.files.cells.number_format import NumberFormat
from streamscale.files.locations.data_file import DataFile, partitions_of
from streamscale.files.options import Options
from streamscale.table import missing
from streamscale.table.kinds import ColumnFacts, Kind, kind_of_column
from streamscale.table.names import date_part_hint, name_key
from streamscale.table.number_text import is_number, unit_of, without_unit

MOST_COLUMNS = 100_000
_BITS = re.compile(r"[01]([.,]0*)?").fullmatch


class Source(Protocol):
    """Where an open file's content comes from. Chunks have the `format` "arrow"."""

    data_file: DataFile
    name: str
    format: str
    has_paused: bool
    has_byte_order_mark: bool

    def bytes_read(self) -> int: ...


class InputFile(abc.ABC):
    """An open input file. `header` has the names as written, and "" for an unnamed column.

    A subclass reads the columns that the file holds. This class adds those of its partitions.
    """

    header: list[str]
    delimiter = ","  # It may be `WHITESPACE`.
    newline = "\n"
    has_header = True
    schema: Any = None  # Parquet has an Arrow schema, with metadata that an output should keep.
    choices = cell_advice.Choices()
    picks_features = False  # If set, the features are picked from the data, and not all named.

    def __init__(self, source: Source, options: Options) -> None:
        self.source, self.name, self.options = source, source.name, options
        self.number_format = NumberFormat.of(options)
        self.bad_rows = BadRows(self.name, options.skip_bad_rows)
        self.units = dict(options.units)  # By the `name_key` of each column.
        self.partitions: dict[int, str | None] = {}  # The values, by the columns' positions.
        self.noted_names: set[Hashable] = set()  # Inexact matches that were already logged.

    @property
    def holds_only_text(self) -> bool:
        """Whether the file's cells come without types."""
        return self.source.format in ("csv", "excel")

    @abc.abstractmethod
    def _batches(self, as_numbers: Sequence[int], as_cells: Sequence[int]) -> Generator[FileBatch]:
        """Yield the rows of stored columns, with the cells that are no numbers in `bad_cells`."""

    @abc.abstractmethod
    def _sample_of(self, position: int) -> Sequence[str | None]:
        """Return the first cells of a stored column if it holds text, and otherwise none."""

    def _facts_of(self, position: int) -> ColumnFacts:
        """Return what the format knows of a stored column."""
        return self.facts_of_cells(position, self._sample_of(position))

    def add_partitions(self, wanted: Container[str]) -> None:
        """Add a column for each folder such as `day=1`, unless the file has that column itself."""
        data_file = self.source.data_file
        outer = {
            key: value for key, value in partitions_of(data_file.given).items() if key in wanted
        }
        for key, value in (outer | data_file.partitions).items():
            if key not in self.header:
                self.partitions[len(self.header)] = value
                self.header.append(key)

    def batches(self, as_numbers: Sequence[int], as_cells: Sequence[int]) -> Generator[FileBatch]:
        """Yield the well-formed rows in order. `bad_cells` has the cells that are no numbers."""
        if self.units:
            self._drop_absent_units(as_numbers)
        stored = [p for p in as_numbers if p not in self.partitions]
        stored_cells = [p for p in as_cells if p not in self.partitions]
        if not stored and not stored_cells:
            stored_cells = [0]  # Some column must be read, to count the rows.
        with closing(self._batches(stored, stored_cells)) as batches:
            for batch in batches:
                if self.partitions:
                    self._fill_partitions(batch, as_numbers, as_cells)
                n_rows = batch.n_rows  # The caller may drop some of them.
                yield batch
                self.bad_rows.add_rows(n_rows)
                if self.source.data_file.is_live:
                    self.bad_rows.report_so_far()
        # These come before the last row has reached an output, which an error then takes back.
        self.source.data_file.check_unchanged()
        self.bad_rows.report()

    def _drop_absent_units(self, positions: Sequence[int]) -> None:
        """Notice a file that has plain numbers where an earlier one had a sign such as `%`."""
        for position in positions:
            own = self.format_of(position)
            cells = own.present(self.sample_of(position)) if own.unit else []
            has_values = any(not _BITS(cell) for cell in cells) or not numbers.is_text(
                self.type_of(position)
            )
            if own.unit and has_values and not any(map(unit_of, cells)):
                name = self.name_of(position)
                if not self.options.as_data:
                    raise DataError(
                        f"{self.name}: column {name!r} was learned with {own.unit!r}, which its "
                        f"numbers lack here; pass --as-data if 8 stands for 8{own.unit} here too, "
                        "or else convert them"
                    )
                del self.units[name_key(name)]

    def _fill_partitions(
        self, batch: FileBatch, as_numbers: Sequence[int], as_cells: Sequence[int]
    ) -> None:
        for position, value in self.partitions.items():
            if position in as_cells or position in as_numbers:
                batch.cells[position] = pa.repeat(pa.scalar(value, pa.string()), batch.n_rows)
        for index, position in enumerate(as_numbers):
            if position in self.partitions:
                values, bad_cells = self.converted({position: batch.cells[position]}, batch.n_rows)
                batch.numbers = np.insert(batch.numbers, index, values[0], axis=0)
                batch.bad_cells |= bad_cells

    def facts_of_cells(self, position: int, cells: Sequence[str | None]) -> ColumnFacts:
        texts = self.format_of(position).present(cells)
        return ColumnFacts(self.header[position], texts, is_nested=self.is_nested(position))

    def facts_of(self, position: int) -> ColumnFacts:
        """Return what the start of the file tells of a column."""
        name, data_file = self.header[position], self.source.data_file
        if position in self.partitions:
            return ColumnFacts(name, role=Kind.PARTITION)
        if data_file.folder is not None and name in data_file.partitions:
            return self._facts_of(position)._replace(role=Kind.PARTITION)
        return self._facts_of(position)

    def kind_of(self, position: int) -> Kind:
        return kind_of_column(self.facts_of(position))

    def sample_of(self, position: int) -> Sequence[str | None]:
        """Return the first cells of a column if it holds text, and otherwise none."""
        return (
            [self.partitions[position]]
            if position in self.partitions
            else self._sample_of(position)
        )

    def type_of(self, position: int) -> Any:
        """Return the Arrow type of a column's cells."""
        return pa.string()

    def is_nested(self, position: int) -> bool:
        """Tell whether the cells of a column are the text of JSON objects or lists."""
        return False

    def bytes_read(self) -> int:
        return self.source.bytes_read()

    def has_paused(self) -> bool:
        return self.source.has_paused

    def name_of(self, position: int) -> str:
        name = self.header[position].strip()
        if position == 0 and re.match("# (?!of )", name):  # NumPy starts a header with "# ".
            name = name[2:].strip()
        return name or f"column_{position + 1}"

    def missing_columns_error(self, names: Sequence[object], present: Sequence[str]) -> DataError:
        return DataError(
            f"{self.name} has no column {listing(names)}; it has {listing(present, 12)}"
            + date_part_hint(names, present)
        )

    def unusual_separators(self) -> tuple[str, ...]:
        """Return the delimiter and the numbers' separators, if later files may need to know."""
        own = self.number_format
        is_unusual = own.decimal == "," or self.options.thousands or self.options.decimal
        if self.source.format != "csv" or not is_unusual:
            return ()
        return self.delimiter, own.decimal or ".", own.thousands

    def categories_in(self, batch: FileBatch, position: int) -> Any:
        """Return a column's cells as categories. Its 1,5 is the 1.5 that other sources have."""
        return numbers.with_decimal_mark(batch.cells[position], self.number_format, ".")

    def own_na(self, position: int) -> tuple[str, ...]:
        """Return the values that `--na COLUMN=VALUE` has made missing in just this column."""
        return missing.own_values(self.number_format.na, self.name_of(position), self.header)

    def check_na(self) -> None:
        """Raise if a value of `--na` cannot do what it seems meant to."""
        names = [self.name_of(position) for position in range(len(self.header))]
        has_points = self.delimiter == "," and not (self.options.decimal or self.options.thousands)
        for word in self.options.na:
            # In a file with decimal points, `--na 0,999` is likelier to mean two values than one.
            if has_points and "," in (value := word.rpartition("=")[2]) and is_number(value):
                raise SettingsError(
                    f"--na {word} may be two values or one; repeat --na for each of two, or write "
                    "one without its comma"
                )
            if missing.names_no_column(word, names) and not any(
                word in self.sample_of(at) for at in range(len(names))
            ):
                raise unknown_column_error(word, self.name, names)

    def format_of(self, position: int, base: NumberFormat | None = None) -> NumberFormat:
        """Return the file's number format, with what is special about one column."""
        base = base or self.number_format
        if base.na and (own := self.own_na(position)):
            base = replace(base, na=base.na + own)
        unit = self.units.get(name_key(self.name_of(position)), "") if self.units else ""
        return replace(base, unit=unit) if unit else base

    def plain_sample_of(self, position: int) -> Sequence[str | None]:
        """Return the first cells of a column without its unit."""
        cells, unit = self.sample_of(position), self.units and self.format_of(position).unit
        return [cell and without_unit(cell, unit) for cell in cells] if unit else cells

    def converted(self, columns: dict[int, Any], n_rows: int) -> tuple[Floats, BadCells]:
        """Return the numbers of some Arrow columns, and their bad cells."""
        values, bad_cells = self._converted(columns, n_rows, self.number_format)
        if bad_cells and self.number_format.decimal is None and self.source.format == "csv":
            # The first rows had only whole numbers; these may show the decimal mark.
            found = self.number_format.inferred_from(
                [
                    without_unit(cell or "", self.format_of(position).unit)
                    for cell in column.to_pylist()
                ]
                for position, column in columns.items()
            )
            if found.decimal == "," and not found.point_is_ambiguous:
                # Other batches read 1.395 as a fraction, so this one must not read it as 1395.
                found = replace(found, thousands="")
            return self._converted(columns, n_rows, found)
        return values, bad_cells

    def _converted(
        self, columns: dict[int, Any], n_rows: int, base: NumberFormat
    ) -> tuple[Floats, BadCells]:
        values, bad_cells = np.empty((len(columns), n_rows)), {}
        for (position, column), target in zip(columns.items(), values, strict=True):
            bad = numbers.convert(column, own := self.format_of(position, base), target)
            if bad.any() and self._may_hold_booleans(position):
                bad = numbers.convert(column, replace(own, has_booleans=True), target)
            if bad.any():
                bad_cells[position] = bad, column
        return values, bad_cells

    def _may_hold_booleans(self, position: int) -> bool:
        """Among numbers other than 0 and 1, the word "true" is a mistake."""
        cells = self.number_format.present(self.sample_of(position))
        return all(_BITS(cell) for cell in cells if is_number(cell))


def unknown_column_error(word: str, file: str, columns: Sequence[str]) -> SettingsError:
    return SettingsError(
        f"{file} has no column {word.rpartition('=')[0]!r}, which --na {word} names; it has "
        f"{listing(columns, 12)}. If that whole text means missing, put COLUMN= before it"
    )
