"""Which container is which, without importing a library that the user has not."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from streamscale.containers.arrays import ArrayTable, SparseTable
from streamscale.containers.axis import Axis, is_array, rows_of, shaped_as
from streamscale.containers.dicts import DictTable
from streamscale.errors import DataError, brief
from streamscale.table.block import Block
from streamscale.table.table import Table


def as_table(data: Any) -> Table:
    if isinstance(data, np.ndarray):
        return ArrayTable(data)
    if isinstance(data, Table):
        return data
    if isinstance(data, Block):
        return Table.of_block(data).as_interpreted()
    if (sparse := sys.modules.get("scipy.sparse")) and sparse.issparse(data):
        return SparseTable(data)  # Before mappings, since a DOK matrix is one.
    if isinstance(data, Mapping):
        return DictTable(data)
    if isinstance(data, list | tuple):
        return DictTable(data) if not data or isinstance(data[0], Mapping) else ArrayTable(data)
    if hasattr(type(data), "columns"):
        from streamscale.containers.frames import NarwhalsTable, PandasTable

        pandas = sys.modules.get("pandas")
        is_pandas = pandas is not None and isinstance(data, pandas.DataFrame)
        return PandasTable(data) if is_pandas else NarwhalsTable(data)
    return ArrayTable(data)


def as_rows(data: Any, axis: Axis | None) -> tuple[Any, Callable[[Any], Any]]:
    """Return data as rows by features, and a function that gives a result the data's own form.

    A named series is one feature. With an `axis`, an array may have any number of others.
    """
    if is_array(data):
        if axis is None or (n_axes := len(shape := data.shape)) < 2:
            return data, _unchanged
        if (position := axis.position_in(shape)) == 1 and n_axes == 2:
            return data, _unchanged

        def as_array(result: Any) -> Any:
            return np.ascontiguousarray(shaped_as(result, shape, position))

        return rows_of(np.asanyarray(data), position), as_array
    if axis is not None:
        axis.check_table()
        if axis.n_axes and isinstance(data, list) and data and isinstance(data[0], list):
            axis.position_in((len(data), len(data[0])))  # It refuses one sample of a batch.
    is_series = type(data).__name__ == "Series" and hasattr(data, "to_frame")
    if not is_series or data.name is None or data.name == "":
        return data, _unchanged
    if not isinstance(data.name, str) or _has_names_as_index(data):
        raise DataError(
            f"expected a 2D table, and the Series {brief.repr(data.name)} could be a row or a "
            "column; call .to_dict() on it if it is a row, or .to_frame() if it is a column"
        )

    def as_series(result: Any) -> Any:
        if list(getattr(result, "columns", ())) != [data.name]:
            return result  # One-hot encoding has made several columns of it.
        return result.iloc[:, 0] if hasattr(result, "iloc") else result.to_series()

    return data.to_frame(), as_series


def _has_names_as_index(series: Any) -> bool:
    """A row that was taken from a pandas frame has the frame's column names as its index."""
    index = getattr(series, "index", None)
    return index is not None and index.name is None and index.inferred_type == "string"


def _unchanged(result: Any) -> Any:
    return result


def chunks_of(data: Any) -> Iterator[Any]:
    """Yield `data` if it is one chunk, or else the chunks that it yields."""
    is_one = (
        hasattr(data, "shape")
        or hasattr(type(data), "columns")
        or isinstance(data, Mapping | Table | Block)
    )
    if isinstance(data, list | tuple) and data:
        first, is_one = data[0], len(getattr(data[0], "shape", ())) < 2
        if isinstance(first, list | tuple) and first:
            is_one = not isinstance(first[0], list | tuple | Mapping | np.ndarray)
    if is_one or isinstance(data, str | bytes) or not isinstance(data, Iterable):
        yield data
    else:
        yield from data
