"""Data frames: pandas directly, as it can lend all its columns at once; others by narwhals."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from streamscale.containers.pandas_metadata import index_columns, mended_metadata
from streamscale.errors import DataError, brief
from streamscale.table.block import Block
from streamscale.table.categories import OTHER, label_of
from streamscale.table.numbers import as_floats
from streamscale.table.outputs import CategoryColumn, Column
from streamscale.table.schema import Names
from streamscale.table.table import Piece, Table, flattened, floats_of

# Below this many rows, copying a column is quicker than asking pandas for it.
_FEW_ROWS = 8192
# Beside other types, these would change the float type of a column.
_NARROW = (np.dtype(np.float32), np.dtype(np.float16))


@contextlib.contextmanager
def _refusing_broken_text() -> Iterator[None]:
    """Frames keep their text as UTF-8, which cannot hold a lone surrogate as Python's text can."""
    try:
        yield
    except UnicodeEncodeError as error:
        raise DataError(
            f"a frame cannot hold the text {brief.repr(error.object)}, since "
            f"{error.object[error.start]!a} is only half of a character; complete or remove it"
        ) from None


class PandasTable(Table):
    names: Names

    def __init__(self, frame: Any) -> None:
        self._frame = frame
        self.names = frame.columns.tolist()
        self.n_rows, self.width = frame.shape

    def numbers(self, positions: list[int] | None) -> Block:
        frame, names = self._frame, self.names_at(positions)
        types = frame.dtypes.tolist()
        chosen = range(self.width) if positions is None else positions
        distinct = {types[index] for index in chosen}
        plain = all(isinstance(kind, np.dtype) and kind.kind in "iuf" for kind in distinct)
        is_matrix = plain and (len(distinct) == 1 or distinct.isdisjoint(_NARROW))
        if is_matrix and (self.n_rows < _FEW_ROWS or (positions is None and _is_one_array(frame))):
            own = frame if positions is None else frame.take(positions, axis=1)
            return Block.of_matrix(names, as_floats(own.to_numpy(), names))
        columns = [self._column(frame.iloc[:, index]) for index in chosen]
        return Block.of_columns(names, self.n_rows, columns)

    @staticmethod
    def _column(series: Any) -> NDArray[Any]:
        kind = series.dtype
        if not isinstance(kind, np.dtype) and kind.kind in "biuf":  # Nullable and Arrow types.
            kind = getattr(kind, "subtype", kind)  # Of a sparse column.
            narrow = kind.kind == "f" and getattr(kind, "itemsize", 8) == 4
            values: NDArray[Any] = series.to_numpy(
                np.float32 if narrow else np.float64, na_value=np.nan
            )
            return values
        return floats_of(series.to_numpy(), series.name)

    def replaced(self, positions: list[int] | None, block: Block) -> Any:
        import pandas as pd

        frame = self._frame
        parts = [pd.DataFrame(matrix, copy=False) for matrix in block.matrices()]
        if positions is not None or not parts:
            order = [*(positions or []), *sorted(set(range(self.width)) - set(positions or []))]
            parts.append(frame.iloc[:, order[block.width :]].reset_index(drop=True))
            result = pd.concat(parts, axis=1, ignore_index=True).iloc[:, np.argsort(order)]
        else:
            result = parts[0] if len(parts) == 1 else pd.concat(parts, axis=1, ignore_index=True)
        # Views, so that naming the result's axes does not name the input's.
        result.index, result.columns = frame.index.view(), frame.columns.view()
        result.attrs = frame.attrs
        return result

    def _cells(self, position: int) -> Any:
        series = self._frame.iloc[:, position]
        if hasattr(series.dtype, "categories"):
            return series.array
        # As a NumPy array, text would be copied into objects, and a long integer would be rounded.
        is_arrow = hasattr(series.array, "__arrow_array__") and series.dtype.kind in "OUbiufM"
        if is_arrow or hasattr(series.dtype, "tz"):
            import pyarrow as pa

            array = pa.array(series.array)
            if not isinstance(array.type, pa.BaseExtensionType):  # A period would be a number.
                return array
        return series.to_numpy()

    @_refusing_broken_text()
    def assembled(self, pieces: Sequence[Piece]) -> Any:
        import pandas as pd

        frame, parts = self._frame, [pd.DataFrame(index=range(self.n_rows))]
        names: list[Any] = []
        for at, new in flattened(pieces):
            if new is None:
                parts.append(frame.iloc[:, [at]].reset_index(drop=True))
            elif isinstance(new, CategoryColumn):
                parts.append(_series_of(new.arrow()).to_frame())
            else:
                parts.append(pd.DataFrame(new.matrix(), copy=False))
                if isinstance(new, Column) and new.values.dtype == object:
                    parts[-1] = parts[-1].infer_objects()
            names += parts[-1].columns.tolist() if new is None else new.names
        result = pd.concat(parts, axis=1, ignore_index=True)
        result.index, result.attrs = frame.index.view(), frame.attrs
        result.columns = pd.Index(names, name=frame.columns.name, tupleize_cols=False)
        return result


def _series_of(categories: Any) -> Any:
    """Integers keep their type whether or not a chunk has a missing value, and are not copied."""
    import pandas as pd

    if categories.type != "int64":
        return categories.to_pandas()
    values = np.frombuffer(categories.buffers()[1], np.int64)[categories.offset :]
    gaps = np.zeros(len(categories), bool)
    if categories.null_count:
        gaps[:] = categories.is_null().to_numpy(zero_copy_only=False)
    return pd.Series(pd.arrays.IntegerArray(values[: len(gaps)], gaps), copy=False)


def _is_one_array(frame: Any) -> bool:
    """Tell whether `to_numpy` would give a view, by trying it on the first row."""
    return bool(np.may_share_memory(frame.iloc[:1].to_numpy(), frame.iloc[:, 0].to_numpy()))


class NarwhalsTable(Table):
    names: Names

    def __init__(self, native: Any) -> None:
        self._is_batch = type(native).__name__ == "RecordBatch"
        if self._is_batch:
            import pyarrow as pa

            native = pa.Table.from_batches([native])
        try:
            frame = nw.from_native(native)
        except (TypeError, ValueError) as error:
            raise DataError(f"cannot read this frame: {error}") from None
        if not isinstance(frame, nw.DataFrame):
            raise DataError("the frame is lazy; collect it, whole or in batches, first")
        self._frame = frame
        # Arrow and Parquet keep a pandas index in such a column, which is no feature.
        index = index_columns(native.schema) if frame.implementation.is_pyarrow() else ()
        self.names = [n for n in frame.columns if "__index_level_" not in str(n) and n not in index]
        self.n_rows, self.width = len(frame), len(self.names)

    def numbers(self, positions: list[int] | None) -> Block:
        names: Any = self.names_at(positions)
        columns = [floats_of(self._values(name), name) for name in names]
        return Block.of_columns(names, self.n_rows, columns)

    def _values(self, name: str) -> NDArray[Any]:
        series = self._frame.get_column(name)
        if series.dtype.is_integer() and series.implementation.is_polars():
            # Left alone, polars gives small integers with nulls as float32, and Int128 not at all.
            series = series.cast(nw.Float64())
        if series.dtype.is_numeric():
            return series.to_numpy()
        return np.fromiter(series.to_list(), dtype=object, count=self.n_rows)

    def replaced(self, positions: list[int] | None, block: Block) -> Any:
        names: Any = self.names_at(positions)
        backend = self._frame.implementation
        series = [
            nw.new_series(name, column, backend=backend)
            for name, column in zip(names, block.columns(), strict=True)
        ]
        return self._native(self._frame.with_columns(series), names)

    def _cells(self, position: int) -> Any:
        series = self._frame.get_column(str(self.names[position]))
        if series.dtype.is_float():
            return series.to_numpy()
        if series.dtype in (nw.Int128, nw.UInt128, nw.Object):  # Arrow has no such types.
            return series.to_list()
        return series.to_native() if series.implementation.is_pyarrow() else series.to_arrow()

    @_refusing_broken_text()
    def assembled(self, pieces: Sequence[Piece]) -> Any:
        frame, series = self._frame, []
        changed: list[Any] = []
        for at, new in flattened(pieces):
            if new is None:
                series.append(frame.get_column(str(self.names[at or 0])))
                continue
            changed += new.names
            if isinstance(new, CategoryColumn):
                import pyarrow as pa

                own = pa.table({(name := str(new.name)): new.arrow()})
                series.append(nw.from_arrow(own, backend=frame.implementation).get_column(name))
                continue
            for name, column in zip(map(str, new.names), new.matrix().T, strict=True):
                values = _of_one_type(column.tolist()) if column.dtype == object else column
                series.append(nw.new_series(name, values, backend=frame.implementation))
        index = [frame.get_column(name) for name in frame.columns if name not in self.names]
        names = [one.name for one in series + index]
        return self._native(frame.with_columns(series).select(names), changed)

    def _native(self, frame: Any, changed: Names) -> Any:
        result = frame.to_native()
        if frame.implementation.is_pyarrow() and result.schema.metadata:
            result = result.replace_schema_metadata(mended_metadata(result.schema, set(changed)))
        if self._is_batch:
            import pyarrow as pa

            arrays = [column.combine_chunks() for column in result.columns]
            return pa.RecordBatch.from_arrays(arrays, schema=result.schema)
        return result


def _of_one_type(categories: list[Any]) -> list[Any]:
    """A column of these frames cannot hold "(other)" beside numbers, so then all become text."""
    return list(map(label_of, categories)) if OTHER in categories else categories
