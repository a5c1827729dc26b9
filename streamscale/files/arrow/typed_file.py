"""An input whose schema gives the type of each column."""

import abc
import functools
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from streamscale.containers.pandas_metadata import categorical_columns, index_columns
from streamscale.files.base.batch import FileBatch
from streamscale.files.base.input_file import InputFile, Source
from streamscale.files.cells.numbers import is_numeric, is_text
from streamscale.files.options import Options
from streamscale.table.kinds import ColumnFacts, Kind, kind_of_column

SAMPLE_ROWS, MOST_SAMPLE_ROWS, _SAMPLE_CELLS = 64, 2_000, 40_000

Columns = dict[int, Any]  # These are Arrow's arrays, by their positions.


class TypedFile(InputFile):
    def __init__(self, source: Source, options: Options, schema: Any) -> None:
        super().__init__(source, options)
        self.schema, self.header, self._index = schema, schema.names, set(index_columns(schema))
        self._categorical = set(categorical_columns(schema))
        self._samples: dict[int, Sequence[str | None]] = {}
        self.n_rows_read = 0

    @abc.abstractmethod
    def _first_rows(self, positions: list[int], n_rows: int) -> Columns:
        """Return up to so many rows of some columns, or nothing if there is no row."""

    def type_of(self, position: int) -> Any:
        return pa.string() if position in self.partitions else self.schema.field(position).type

    def _facts_of(self, position: int) -> ColumnFacts:
        name, arrow_type = self.header[position], self.type_of(position)
        if arrow_type == pa.null():  # Another file may have numbers there.
            stored = Kind.UNKNOWN
        elif name in self._categorical:  # Parquet stores categories that are numbers as numbers.
            stored = Kind.TEXT
        elif is_numeric(arrow_type):
            stored = Kind.NUMBER
        elif pa.types.is_temporal(arrow_type):
            stored = Kind.DATE
        else:
            stored = Kind.TEXT if is_text(arrow_type) or arrow_type == pa.bool_() else Kind.OTHER
        facts = ColumnFacts(name, (), stored, Kind.INDEX if name in self._index else None)
        present = self.format_of(position).present
        if stored is not Kind.NUMBER:
            return facts._replace(texts=present(self._sample_of(position)))
        cells = self._first_numbers.get(position, pa.nulls(0))
        for some in cells[:SAMPLE_ROWS], cells:
            facts = facts._replace(texts=present(str(x) for x in some.to_pylist() if x is not None))
            # Once a fraction has shown that these are quantities, no further cell can change that.
            if any(float(x) % 1 > 0 for x in facts.texts) and kind_of_column(facts) is Kind.NUMBER:
                break
        return facts

    def _sample_of(self, position: int) -> Sequence[str | None]:
        if not is_text(self.type_of(position)):
            return ()
        if position not in self._samples:
            first = self._first_rows([position], SAMPLE_ROWS)
            self._samples[position] = first[position].to_pylist() if first else ()
        return self._samples[position]

    @functools.cached_property
    def _first_numbers(self) -> Columns:
        """Return the first values of the numeric columns."""
        numeric = [at for at in range(len(self.schema)) if is_numeric(self.type_of(at))]
        n_rows = min(max(_SAMPLE_CELLS // max(len(numeric), 1), SAMPLE_ROWS), MOST_SAMPLE_ROWS)
        return self._first_rows(numeric, n_rows) if numeric else {}

    def forget_samples(self) -> None:
        self._samples.clear()
        vars(self).pop("_first_numbers", None)

    def _place(self, first_row: int, row: int) -> str:
        return f"{self.name}, row {first_row + row + 1}"

    def _batch_of(
        self, columns: Columns, as_numbers: Sequence[int], as_cells: Sequence[int]
    ) -> FileBatch:
        n_rows = len(next(iter(columns.values())))
        values, bad_cells = self.converted({p: columns[p] for p in as_numbers}, n_rows)
        batch = FileBatch(values, {p: columns[p] for p in as_cells}, bad_cells=bad_cells)
        batch.place = functools.partial(self._place, self.n_rows_read)
        self.n_rows_read += n_rows
        return batch
