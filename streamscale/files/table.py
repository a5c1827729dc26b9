"""What the readers of all formats have in common."""

import abc
import logging
import re
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from streamscale.arrays import Floats
from streamscale.errors import DataError, listing
from streamscale.files import footers, numbers
from streamscale.files.numbers import Mask
from streamscale.files.options import Options
from streamscale.files.source import Source
from streamscale.files.spelling import Kind, Spelling, reads_two_ways
from streamscale.files.wording import counted

log = logging.getLogger("streamscale")

_SKIPS_TO_SHOW = 5


@dataclass
class Batch:
    """Some rows of a file."""

    numbers: Floats  # A row for each column that was asked for as numbers.
    cells: dict[int, Any]  # Arrow arrays, by position, for the columns asked for as they are.
    place: Callable[[int], str]  # Says where in the file a row is.
    records: list[dict[str, Any]] | None = None  # The whole rows, if they are JSON.
    # For each number column with bad cells: which they are, and the column as written.
    faults: dict[int, tuple[Mask, Any]] = field(default_factory=dict)
    # At the end of a file: gives the `--skip-footer` that drops a row and all after it.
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


class Table(abc.ABC):
    """An open file. `header` has its columns' names as written; "" where there is none."""

    header: list[str]
    spelling: Spelling
    delimiter = ","
    newline = "\n"
    has_header = True
    can_exclude = False  # Whether `--exclude` is a way out of a column with bad cells.

    def __init__(self, source: Source, options: Options) -> None:
        self.source, self.name, self.options = source, source.name, options
        self.n_skipped = 0
        self._skips: list[str] = []

    @abc.abstractmethod
    def kind_of(self, position: int) -> Kind:
        """Return what a column is, as far as the start of the file tells."""

    @abc.abstractmethod
    def _batches(self, as_numbers: Sequence[int], as_cells: Sequence[int]) -> Generator[Batch]: ...

    def batches(self, as_numbers: Sequence[int], as_cells: Sequence[int]) -> Generator[Batch]:
        """Yield the rows in order. A bad one is an error, or with `skip_bad_rows` is left out."""
        batches = self._batches(as_numbers, as_cells)
        try:
            for batch in batches:
                yield self.without_faults(batch)
        finally:
            batches.close()

    def type_of(self, position: int) -> Any:
        """Return the Arrow type of a column's cells."""
        return pa.string()

    def position(self) -> int:
        return self.source.position()

    def name_of(self, position: int) -> str:
        name = self.header[position].strip()
        if position == 0 and re.match("# (?!of )", name):  # As NumPy writes a header.
            name = name[2:].strip()
        return name or f"column_{position + 1}"

    def await_column(self, name: str) -> int:
        """Return the position of a column that may yet turn up, or -1 if none can."""
        return -1

    def lacks(self, names: Sequence[object], present: Sequence[str]) -> DataError:
        return DataError(
            f"{self.name} has no column {listing(names)}; it has {listing(present, 12)}"
        )

    def late_column(self, batch: Batch, position: int) -> Any:
        """Return the cells of a column that was not known when the batch was asked for."""
        return batch.cells[position]

    def converted(
        self, columns: dict[int, Any], n_rows: int
    ) -> tuple[Floats, dict[int, tuple[Mask, Any]]]:
        values, faults = self._converted(columns, n_rows, self.spelling)
        if faults and self.spelling.decimal is None and self.source.format == "csv":
            # The first rows had only whole numbers; these may settle the decimal mark.
            spelling = self.spelling.settled_by(cells.to_pylist() for cells in columns.values())
            if spelling.decimal == "," and not spelling.doubts_point:
                spelling = replace(spelling, thousands="")  # Other rows read 1.395 as it stands.
            return self._converted(columns, n_rows, spelling)
        return values, faults

    def _converted(
        self, columns: dict[int, Any], n_rows: int, spelling: Spelling
    ) -> tuple[Floats, dict[int, tuple[Mask, Any]]]:
        values, faults = np.empty((len(columns), n_rows)), {}
        for (position, column), target in zip(columns.items(), values, strict=True):
            if (bad := numbers.convert(column, spelling, target)).any():
                faults[position] = bad, column
        return values, faults

    def without_faults(self, batch: Batch) -> Batch:
        faults = batch.faults
        if not faults:
            return batch
        is_bad = np.any([bad for bad, _ in faults.values()], axis=0)

        def describe(row: int) -> str:
            position, column = next((p, c) for p, (bad, c) in faults.items() if bad[row])
            cell, place = column[row].as_py(), batch.place(row)
            problem = numbers.complaint(cell, self.spelling, self.can_exclude)
            if str(cell).strip("\ufeff ") == self.header[position].strip():
                problem = "the header is repeated; pass --skip-bad-rows to drop such rows"
            elif "not a number" in problem:
                problem += _guess(batch, row, place, is_bad)
            return f"{place}, column {self.name_of(position)!r}: {problem}"

        for position, (bad, column) in faults.items() if self.options.skip_bad_rows else ():
            # Dropping the rows with thousands would quietly drop the large values.
            for row in np.flatnonzero(bad).tolist():
                if reads_two_ways(text := str(column[row].as_py()).strip()):
                    problem = numbers.complaint(text, self.spelling, self.can_exclude)
                    raise DataError(
                        f"{batch.place(row)}, column {self.name_of(position)!r}: {problem}"
                    )
        return self.rejecting(batch, is_bad, describe)

    def rejecting(self, batch: Batch, bad: Mask, describe: Callable[[int], str]) -> Batch:
        self.reject(np.flatnonzero(bad).tolist(), describe)
        return batch.without(bad)

    def reject(self, rows: Sequence[int], describe: Callable[[int], str]) -> None:
        """Stop at the first of some bad rows, or count them as skipped."""
        if rows and not self.options.skip_bad_rows:
            raise DataError(describe(rows[0]))
        self.n_skipped += len(rows)
        for row in rows[: _SKIPS_TO_SHOW - len(self._skips)]:
            self._skips.append(describe(row).rpartition("; ")[0])

    def finish(self) -> None:
        if self.n_skipped:
            lines = [f"{self.name}: skipped {counted(self.n_skipped, 'bad row')}:", *self._skips]
            more = ["..."] * (self.n_skipped > len(self._skips))
            log.warning("%s", "\n  ".join(lines + more))


def _guess(batch: Batch, row: int, place: str, is_bad: Mask) -> str:
    """Say what a row with words for numbers may be, by where it stands."""
    if place.endswith("(row 1)"):
        is_wordy = np.isnan(batch.numbers[:, row]).all()
        return ". If this row holds units, --skip-bad-rows drops it" if is_wordy else ""
    if batch.footer_from and batch.n_rows - row <= footers.MOST_ROWS and is_bad[row:].all():
        return f". If this is a footer or totals, --skip-footer {batch.footer_from(row)} drops it"
    return ""


def not_utf8(place: str) -> DataError:
    return DataError(
        f"{place}: the text is not UTF-8; name its encoding with --encoding, "
        "such as cp1252, latin-1 or utf-16"
    )
