"""Some rows of a file, in the form that an estimator takes."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from streamscale.errors import CellError, DataError
from streamscale.files.base.batch import FileBatch
from streamscale.files.base.input_file import InputFile
from streamscale.files.cells import numbers
from streamscale.files.json.file import JsonLinesFile
from streamscale.files.reading.opening import find_columns
from streamscale.table.block import Block
from streamscale.table.rows import Row
from streamscale.table.schema import Names
from streamscale.table.table import Table


class Part(NamedTuple):
    """Some rows of a file, as the schema asked for them."""

    file: InputFile
    batch: FileBatch
    names: list[Hashable]  # Of the numeric columns. A later part may have more, never fewer.
    by_position: bool
    places: dict[Hashable, int]  # Of the `verbatim` columns and any text it takes, in the file.
    # If there are categories or keys, this lists them and the numeric columns, in their order.
    table_names: list[Hashable] | None = None

    @property
    def cells(self) -> dict[Hashable, Any]:
        """The Arrow arrays of the columns that are not read as numbers."""
        return {name: self.batch.cells[position] for name, position in self.places.items()}

    @property
    def chunk(self) -> Table:
        """The features and the keys."""
        if self.table_names is None:
            return Table.of_block(self.block).as_interpreted()
        texts = {name: self._categories(position) for name, position in self.places.items()}
        columns = dict(zip(self.names, self.batch.numbers, strict=True)) | texts
        table = Table.of_columns({n: columns[n] for n in self.table_names}, self.batch.n_rows)
        return table.as_interpreted()

    def _categories(self, position: int) -> Any:
        cells, na = self.file.categories_in(self.batch, position), self.file.format_of(position).na
        return numbers.without_words(cells, na) if na else cells

    @property
    def block(self) -> Block:
        return Block.of_matrix(None if self.by_position else self.names, self.batch.numbers.T)

    def lacking(self, names: Names) -> Iterator[tuple[int, Row]]:
        """Yield each line of JSON that leaves out one of these columns, with its row. Its keys are
        spelled as the schema has them."""
        if not names or not isinstance(file := self.file, JsonLinesFile):
            return
        wanted, cells = set(names), self.cells
        gaps: Any = np.isnan(self.batch.numbers[[name in wanted for name in self.names]]).any(
            axis=0
        )
        for name in wanted.intersection(cells):
            gaps |= numbers.is_blank(cells[name])
        if not gaps.any():
            return
        # The file's keys may differ from the schema's names in letter case.
        own = [*self.names, *cells]
        spelling = dict(
            zip(map(file.header.__getitem__, find_columns(file, own)), own, strict=True)
        )
        folders = dict.fromkeys(map(file.header.__getitem__, file.partitions))
        records = file.records_of(self.batch.without(~gaps))
        for row, record in zip(np.flatnonzero(gaps).tolist(), records, strict=True):
            keys = dict.fromkeys(spelling.get(key, key) for key in folders | record)
            if not (wanted.issubset(keys) or file.nesting.has_null_object(record)):
                yield row, keys

    @contextmanager
    def locating_errors(self) -> Iterator[None]:
        """Restate an error about one of these rows with its place in the file."""
        try:
            yield
        except CellError as error:
            place = self.file.name if error.row is None else self.batch.place(error.row)
            raise DataError(f"{place}, {error.at(error.column, None)}") from None
