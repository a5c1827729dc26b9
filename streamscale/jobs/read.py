"""Files as pandas frames, read as the commands read them."""

from collections.abc import Iterator
from typing import Unpack

import numpy as np
import pandas as pd

from streamscale import settings
from streamscale.files.locations.paths import Data, expand
from streamscale.files.options import Reading
from streamscale.files.reading.choice import ColumnChoice
from streamscale.files.reading.opening import find_columns
from streamscale.files.reading.part import Part
from streamscale.files.reading.progress import tracked
from streamscale.files.reading.reader import Reader
from streamscale.jobs import common
from streamscale.table.schema import Schema


def read_chunks(
    data: Data,
    *,
    columns: common.Columns = None,
    exclude: common.Columns = None,
    chunk_size: int | None = None,
    **reading: Unpack[Reading],
) -> Iterator[pd.DataFrame]:
    """Yield the rows of the files as frames, of `chunk_size` rows or of a few megabytes.

    `columns`, or else the numeric columns not in `exclude`, are float64. The rest keep their text.
    A column is NaN for as long as it has had no value.
    """
    if chunk_size is not None:
        settings.whole("chunk_size", chunk_size, 1)
    schema = Schema(common.names_of(columns), passthrough=common.names_of(exclude) or ())
    choice = ColumnChoice(schema, is_new=True, keeps_names=False)
    files = expand(data)
    reader = Reader(files, common.options_for(files, reading), choice, keeps_cells=True)
    return _frames(reader) if chunk_size is None else _resized(_frames(reader), chunk_size)


def _frames(reader: Reader) -> Iterator[pd.DataFrame]:
    with tracked(reader, "Reading", False) as parts:
        for part in parts:
            frame = _frame(part, reader.choice.empty_so_far())
            frame.index = pd.RangeIndex(reader.n_rows - len(frame), reader.n_rows)
            yield frame


def _frame(part: Part, empty: set[str]) -> pd.DataFrame:
    file, batch = part.file, part.batch
    positions = find_columns(file, part.names)
    names = dict(zip(positions, part.names, strict=True))
    missing = np.full(batch.n_rows, np.nan)
    columns = {
        position: missing.copy() if file.name_of(position) in empty else cells.to_pandas()
        for position, cells in batch.cells.items()
    }
    columns = dict(sorted((columns | dict(zip(positions, batch.numbers, strict=True))).items()))
    frame = pd.DataFrame(columns, copy=False)
    frame.columns = [names.get(position, file.name_of(position)) for position in columns]
    return frame


def _resized(frames: Iterator[pd.DataFrame], size: int) -> Iterator[pd.DataFrame]:
    waiting, count = [], 0
    for frame in frames:
        waiting.append(frame)
        count += len(frame)
        if count >= size:
            joined, whole = pd.concat(waiting), count - count % size
            yield from (joined.iloc[start : start + size] for start in range(0, whole, size))
            waiting, count = [joined.iloc[whole:]], count - whole
    if count:
        yield pd.concat(waiting)
