"""A row whose time a scaler refuses is a bad row, which `--skip-bad-rows` drops."""

from collections.abc import Callable, Hashable
from typing import TypeVar

import numpy as np

from streamscale.errors import CellError, OrderError
from streamscale.files.base.bad_cells import rejecting
from streamscale.files.base.faults import MOST_FOOTER_ROWS, SKIP, Extent, Fault
from streamscale.files.reading.part import Part
from streamscale.table.table import Table, numbering_rows

_Result = TypeVar("_Result")
_ROWS_AFTER_A_FAULT = 64  # A failed call is wasted, so calls stay short where faults are many.


def learn_in_time(
    part: Part, time: Hashable | None, learn: Callable[[Table], _Result]
) -> list[_Result]:
    """Return what `learn` gives for each run of good rows, and drop the others from the part."""
    chunk, n_rows, results = part.chunk, part.batch.n_rows, []
    is_bad, faults = np.zeros(n_rows, bool), dict[int, Fault]()
    start, size = 0, n_rows
    while start < n_rows:
        stop = min(start + size, n_rows)
        try:
            with numbering_rows(range(start, stop)):
                results.append(
                    learn(chunk if stop - start == n_rows else chunk.take(slice(start, stop)))
                )
            start, size = stop, 2 * size
        except CellError as error:
            # A statistic does not know the column's name when it finds a row out of order.
            is_about_time = error.column == time or isinstance(error, OrderError)
            if time is None or error.row is None or not is_about_time:
                raise
            if error.row > start:  # An earlier row may have a fault of another kind.
                size = error.row - start
                continue
            problem, _, remedy = error.problem.partition("; ")
            is_bad[start], faults[start] = True, Fault(problem, remedy, f"{remedy}, or {SKIP}")
            if not part.file.options.skip_bad_rows and len(faults) > MOST_FOOTER_ROWS:
                break  # So many show whether skipping them would be good advice.
            start, size = start + 1, _ROWS_AFTER_A_FAULT

    def describe(row: int) -> Fault:
        return faults[row].at(f"{part.batch.place(row)}, column {time!r}")

    if faults:
        extent = Extent(len(faults), min(start + 1, n_rows))
        part.batch.replace_by(rejecting(part.file, part.batch, is_bad, describe, extent))
    return results
