"""Which container is which, without importing a library that the user has not."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from streamscale.inputs.arrays import ArrayChunk, SparseChunk
from streamscale.inputs.block import Chunk
from streamscale.inputs.rows import RowsChunk


def as_chunk(data: Any) -> Chunk:
    if isinstance(data, np.ndarray):
        return ArrayChunk(data)
    if isinstance(data, Chunk):
        return data
    if (sparse := sys.modules.get("scipy.sparse")) and sparse.issparse(data):
        return SparseChunk(data)  # Before mappings, since a DOK matrix is one.
    if isinstance(data, Mapping):
        return RowsChunk(data)
    if isinstance(data, list | tuple):
        return RowsChunk(data) if not data or isinstance(data[0], Mapping) else ArrayChunk(data)
    if hasattr(type(data), "columns"):
        from streamscale.inputs.frames import NarwhalsChunk, PandasChunk

        pandas = sys.modules.get("pandas")
        is_pandas = pandas is not None and isinstance(data, pandas.DataFrame)
        return PandasChunk(data) if is_pandas else NarwhalsChunk(data)
    return ArrayChunk(data)


def chunks_of(data: Any) -> Iterator[Any]:
    """Yield `data` if it is one chunk, or else the chunks that it yields."""
    is_one = hasattr(data, "shape") or hasattr(type(data), "columns") or isinstance(data, Mapping)
    if isinstance(data, list | tuple) and data:
        first, is_one = data[0], len(getattr(data[0], "shape", ())) < 2
        if isinstance(first, list | tuple) and first:
            is_one = not isinstance(first[0], list | tuple | Mapping | np.ndarray)
    if is_one or isinstance(data, str | bytes) or not isinstance(data, Iterable):
        yield data
    else:
        yield from data
