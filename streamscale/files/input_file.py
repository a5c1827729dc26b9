"""The base class of an open input file, and the batches of rows that it yields."""

import abc
import functools
import re
import unicodedata
from collections.abc import Callable, Generator, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from streamscale.arrays import Floats
from streamscale.errors import DataError, listing, log
from streamscale.files import footers, numbers
from streamscale.files.number_format import Kind, NumberFormat, is_ambiguous
from streamscale.files.numbers import Mask
from streamscale.files.options import Options
from streamscale.files.source import Source
from streamscale.files.wording import counted, with_value
from streamscale.inputs.categories import MISSING_WORDS, label_of, spellings_of

_SKIPS_TO_SHOW = 5

# This maps a column's position to a mask of its bad cells and to the column as written.
BadCells = dict[int, tuple[Mask, Any]]


@dataclass
class Batch:
    """Consecutive rows of a file."""

    numbers: Floats  # It has one row for each column that was asked for as numbers.
    cells: dict[int, Any]  # The columns asked for as cells are Arrow arrays, keyed by position.
    place: Callable[[int], str]  # It says where in the file a row is, for messages.
    records: list[dict[str, Any]] | None = None  # JSON rows are also kept whole.
    bad_cells: BadCells = field(default_factory=dict)
    # In a file's last batch, this gives the `--skip-footer` that drops a row and all after it.
    footer_from: Callable[[int], int] | None = None

    @property
    def n_rows(self) -> int:
        return int(self.numbers.shape[1])

    def without(self, dropped: Mask) -> "Batch":
        kept, place = np.flatnonzero(~dropped), self.place
        return Batch(
            np.ascontiguousarray(self.numbers[:, kept]),
            {position: cells.take(pa.array(kept)) for position, cells in self.cells.items()},
            lambda row: place(int(kept[row])),
            self.records and [self.records[row] for row in kept.tolist()],
        )


class InputFile(abc.ABC):
    """An open input file. `header` has the names as written, and "" for an unnamed column."""

    header: list[str]
    number_format: NumberFormat
    delimiter = ","
    newline = "\n"
    has_header = True
    can_exclude = False  # If this is set, an error about a bad cell suggests `--exclude`.
    can_encode = False  # If this is set, it also suggests encoding the column.

    def __init__(self, source: Source, options: Options) -> None:
        self.source, self.name, self.options = source, source.name, options
        self.n_skipped = 0
        self._skips: list[str] = []

    @abc.abstractmethod
    def kind_of(self, position: int) -> Kind:
        """Return what a column is, as far as the start of the file tells."""

    @abc.abstractmethod
    def batches(self, as_numbers: Sequence[int], as_cells: Sequence[int]) -> Generator[Batch]:
        """Yield the rows in order. A bad one is an error, or with `skip_bad_rows` is left out."""

    def sample_of(self, position: int) -> Sequence[str | None] | None:
        """Return the first cells of a column as text, if they have been read."""
        return None

    def type_of(self, position: int) -> Any:
        """Return the Arrow type of a column's cells."""
        return pa.string()

    @functools.cached_property
    def missing_words(self) -> frozenset[str]:
        """The texts that stand for a missing category. Other formats have a null for that."""
        own = MISSING_WORDS if self.source.format == "csv" else ()
        return spellings_of([*own, *filter(None, map(label_of, self.options.na))])

    def position(self) -> int:
        return self.source.position()

    def name_of(self, position: int) -> str:
        name = self.header[position].strip()
        if position == 0 and re.match("# (?!of )", name):  # NumPy starts a header with "# ".
            name = name[2:].strip()
        return name or f"column_{position + 1}"

    def await_column(self, name: str) -> int:
        """Return the position of a column that may yet turn up, or -1 if none can."""
        return -1

    def missing_columns_error(self, names: Sequence[object], present: Sequence[str]) -> DataError:
        return DataError(
            f"{self.name} has no column {listing(names)}; it has {listing(present, 12)}"
        )

    def late_column(self, batch: Batch, position: int) -> Any:
        """Return the cells of a column that was not known when the batch was asked for."""
        return batch.cells[position]

    def converted(self, columns: dict[int, Any], n_rows: int) -> tuple[Floats, BadCells]:
        """Return the numbers of some Arrow columns, and their bad cells."""
        values, bad_cells = self._converted(columns, n_rows, self.number_format)
        if bad_cells and self.number_format.decimal is None and self.source.format == "csv":
            # The first rows had only whole numbers; these may show the decimal mark.
            found = self.number_format.inferred_from(c.to_pylist() for c in columns.values())
            if found.decimal == "," and not found.point_is_ambiguous:
                # Other batches read 1.395 as a fraction, so this one must not read it as 1395.
                found = replace(found, thousands="")
            return self._converted(columns, n_rows, found)
        return values, bad_cells

    def _converted(
        self, columns: dict[int, Any], n_rows: int, number_format: NumberFormat
    ) -> tuple[Floats, BadCells]:
        values, bad_cells = np.empty((len(columns), n_rows)), {}
        for (position, column), target in zip(columns.items(), values, strict=True):
            if (bad := numbers.convert(column, number_format, target)).any():
                bad_cells[position] = bad, column
        return values, bad_cells

    def without_bad_cells(self, batch: Batch) -> Batch:
        bad_cells = batch.bad_cells
        if not bad_cells:
            return batch
        is_bad = np.any([bad for bad, _ in bad_cells.values()], axis=0)

        def describe(row: int) -> str:
            position, column = next((p, c) for p, (bad, c) in bad_cells.items() if bad[row])
            cell, place = column[row].as_py(), batch.place(row)
            problem = numbers.describe_bad_cell(cell, self.number_format, self.can_exclude)
            if str(cell).strip("\ufeff ") == self.header[position].strip():
                problem = "the header is repeated; pass --skip-bad-rows to drop such rows"
            elif "not a number" in problem and self.kind_of(position) is Kind.TEXT:
                flag = with_value("--method", f"onehot:{self.name_of(position)}")
                problem = (
                    f"{problem.partition('; pass')[0]}, and the column holds text; leave it out, "
                    f"or encode it as categories with {flag}"
                )
            elif "not a number" in problem:
                problem += self.encoding_hint(position) + _hint(batch, row, place, is_bad)
            return f"{place}, column {self.name_of(position)!r}: {problem}"

        for position, (bad, column) in bad_cells.items() if self.options.skip_bad_rows else ():
            # Skipping ambiguous numbers such as 1,395 would quietly drop just the large values.
            for row in np.flatnonzero(bad).tolist():
                if is_ambiguous(text := str(column[row].as_py()).strip()):
                    problem = numbers.describe_bad_cell(text, self.number_format, self.can_exclude)
                    raise DataError(
                        f"{batch.place(row)}, column {self.name_of(position)!r}: {problem}"
                    )
        return self.rejecting(batch, is_bad, describe)

    def encoding_hint(self, position: int) -> str:
        """Return the sentence that ends an error about a word in a column of numbers."""
        flag = with_value("--method", f"onehot:{self.name_of(position)}")
        return f". If the column holds categories, add {flag}" if self.can_encode else ""

    def rejecting(self, batch: Batch, bad: Mask, describe: Callable[[int], str]) -> Batch:
        self.reject(np.flatnonzero(bad).tolist(), describe)
        return batch.without(bad)

    def reject(self, rows: Sequence[Any], describe: Callable[[Any], str]) -> None:
        """Stop at the first of some bad rows, or count them as skipped."""
        if len(rows) and not self.options.skip_bad_rows:
            raise DataError(describe(rows[0]))
        self.n_skipped += len(rows)
        for row in rows[: _SKIPS_TO_SHOW - len(self._skips)]:
            self._skips.append(describe(row).rpartition("; ")[0])

    def finish(self) -> None:
        if self.n_skipped:
            lines = [f"{self.name}: skipped {counted(self.n_skipped, 'bad row')}:", *self._skips]
            more = ["..."] * (self.n_skipped > len(self._skips))
            log.warning("%s", "\n  ".join(lines + more))


def _hint(batch: Batch, row: int, place: str, is_bad: Mask) -> str:
    """Suggest that a bad first row may hold units, and that bad last rows may be a footer."""
    if place.endswith("(row 1)"):
        has_no_number = np.isnan(batch.numbers[:, row]).all()
        return ". If this row holds units, --skip-bad-rows drops it" if has_no_number else ""
    if batch.footer_from and batch.n_rows - row <= footers.MOST_ROWS and is_bad[row:].all():
        return f". If this is a footer or totals, --skip-footer {batch.footer_from(row)} drops it"
    return ""


def name_key(name: Hashable) -> str:
    """Return a key for comparing names that ignores letter case, spacing and Unicode form."""
    text = unicodedata.normalize("NFKC", str(name)).casefold().removeprefix("# ")
    return "".join(text.replace("_", " ").split())


def not_utf8(place: str) -> DataError:
    return DataError(
        f"{place}: the text is not UTF-8; name its encoding with --encoding, "
        "such as cp1252, latin-1 or utf-16"
    )
