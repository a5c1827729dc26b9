"""Stops at the rows of a batch that have a bad cell, or drops them."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from streamscale.arrays import Flags
from streamscale.files.base import cell_advice
from streamscale.files.base.batch import FileBatch
from streamscale.files.base.faults import MOST_FOOTER_ROWS, Extent, Fault
from streamscale.files.base.input_file import InputFile
from streamscale.table.number_text import is_ambiguous, without_unit


def diagnose_cell(
    file: InputFile, position: int, cells: Any, bad: Flags, row: int, choices: cell_advice.Choices
) -> Fault:
    """Say why a cell of a batch's column is no number. `bad` marks all such cells."""
    own = file.format_of(position)
    distinct = [*file.sample_of(position), *map(str, cells.drop_null().unique().to_pylist())]
    column = cell_advice.BadColumn(
        file.name_of(position),
        file.kind_of(position),
        own,
        list(dict.fromkeys(own.present(distinct))),
        cells.filter(pa.array(bad)).unique().to_pylist(),
    )
    return cell_advice.diagnose(str(cells[row].as_py()).strip(), column, choices)


def without_bad_cells(file: InputFile, batch: FileBatch, extent: Extent | None = None) -> FileBatch:
    bad_cells = batch.bad_cells
    if not bad_cells:
        return batch
    is_bad = batch.has_bad_cell()

    def describe(row: int, position: int | None = None) -> Fault:
        if position is None:
            position = next(p for p, (bad, _) in bad_cells.items() if bad[row])
        bad, cells = bad_cells[position]
        fault = diagnose_cell(file, position, cells, bad, row, file.choices)
        if batch.diagnose_row is not None and not fault.is_fatal:
            fault = batch.diagnose_row(row, is_bad, fault)
        return fault.at(f"{batch.place(row)}, column {file.name_of(position)!r}")

    for position, (bad, cells) in bad_cells.items():
        if (row := first_ambiguous(file, position, cells, bad)) is not None:
            raise describe(row, position).error()
    return rejecting(file, batch, is_bad, describe, extent)


def first_ambiguous(file: InputFile, position: int, cells: Any, bad: Flags) -> int | None:
    """Return the first bad cell that is like 1,395, which `--skip-bad-rows` must not drop."""
    unit, rows = file.format_of(position).unit, np.flatnonzero(bad)
    texts = (str(cell).strip() for cell in cells.take(pa.array(rows)).to_pylist())
    pairs = zip(rows.tolist(), texts, strict=True)
    return next((row for row, text in pairs if is_ambiguous(without_unit(text, unit))), None)


def rejecting(
    file: InputFile,
    batch: FileBatch,
    bad: Flags,
    describe: Callable[[int], Fault],
    extent: Extent | None = None,
) -> FileBatch:
    """Stop at the bad rows of a batch, or return it without them."""
    rows, is_long = np.flatnonzero(bad).tolist(), len(bad) > MOST_FOOTER_ROWS
    goes_on = is_long and not batch.is_last and bool(bad[-MOST_FOOTER_ROWS:].all())
    file.bad_rows.reject(rows, describe, extent or Extent(len(rows), len(bad), goes_on))
    return batch.without(bad)
