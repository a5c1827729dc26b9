"""Data that is no file: a frame, an Arrow stream, or an iterable of chunks."""

import contextlib
import functools
import itertools
import mmap
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from streamscale.containers.pandas_metadata import with_range_index
from streamscale.errors import DataError, brief, file_error, listing
from streamscale.files.cells.numbers import arrow_column
from streamscale.stores.base import PathLike

_BATCH_BYTES = 8 << 20


def is_table(data: Any) -> bool:
    """Tell whether an object is one table, rather than a collection of paths or of chunks."""
    if isinstance(data, Mapping) or _has(data, "scanner") or _has(data, "collect_batches"):
        return True
    if isinstance(data, list):
        return bool(data) and isinstance(data[0], Mapping) and not _holds_columns(data[0])
    n_axes = len(data.shape) if _has(data, "dtype") and hasattr(data, "shape") else None
    return n_axes != 1 and (n_axes == 2 or _has(data, "__arrow_c_stream__"))


def _has(data: Any, name: str) -> bool:
    """A frame would take the name for that of a column."""
    return hasattr(type(data), name)


def _holds_columns(chunk: Mapping[Any, Any]) -> bool:
    return all(np.ndim(value) for value in chunk.values())


class Chunks:
    """The rows as Arrow's record batches. A column's type may differ from batch to batch.

    `schema` has the types that hold all of them, if those are known beforehand.
    """

    def __init__(
        self, name: str, read: Callable[[], Iterable[Any]], is_read_once: bool, schema: Any = None
    ) -> None:
        self.name, self.is_read_once, self.schema = name, is_read_once, schema
        self._read = read

    @classmethod
    def of_table(cls, data: Any) -> "Chunks":
        """A query is run only once, since it may give other rows a second time."""
        is_query = _has(data, "collect_batches") or (
            _has(data, "__arrow_c_stream__") and not (_has(data, "slice") or _has(data, "iloc"))
        )
        name = f"the {type(data).__name__}"
        return cls(name, functools.partial(_batches_of, name, [data], False), is_query)

    @classmethod
    def of_chunks(cls, chunks: Iterable[Any]) -> "Chunks":
        return cls("the data", functools.partial(_batches_of, "the data", chunks, True), True)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._read())

    @contextlib.contextmanager
    def rereadable(self, folder: PathLike | None) -> Iterator["Chunks"]:
        """Yield the rows so that they can be read again, from a temporary file if need be."""
        if not self.is_read_once:
            yield self
            return
        with contextlib.ExitStack() as stack:
            with _spooling(self.name, folder):
                spool = stack.enter_context(tempfile.TemporaryFile(dir=folder))
            ends, schema = [0], None
            for batch in self:
                schema = united(self.name, schema or batch.schema, batch.schema)
                with _spooling(self.name, folder):
                    with pa.ipc.new_stream(spool, batch.schema) as writer:
                        writer.write_batch(batch)
                    spool.flush()
                ends.append(spool.tell())

            def read() -> Iterator[Any]:
                for start, end in itertools.pairwise(ends):
                    # Unlike a read, a map does not move the position that forked readers share.
                    with mmap.mmap(spool.fileno(), end, access=mmap.ACCESS_READ) as mapped:
                        stored = mapped[start:]
                    yield from pa.ipc.open_stream(stored)

            yield Chunks(self.name, read, False, schema)


@contextlib.contextmanager
def _spooling(name: str, folder: PathLike | None) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        place = f"{name} in {folder or tempfile.gettempdir()}"
        raise file_error("keep a copy of", place, error) from None


def united(name: str, first: Any, second: Any) -> Any:
    """Return a schema whose types hold the values of both."""
    if first == second:
        return first
    pairs = zip(first, second.types, strict=True)
    fields = [one.with_type(wider_type(name, one.name, one.type, kind)) for one, kind in pairs]
    return pa.schema(fields, first.metadata)


def wider_type(name: str, column: str, *kinds: Any) -> Any:
    if len(set(kinds) - {pa.null()}) > 1:  # A dictionary does not unite with another type.
        kinds = tuple(one.value_type if pa.types.is_dictionary(one) else one for one in kinds)
    try:
        schemas = [pa.schema({column: kind}) for kind in kinds]
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        raise DataError(
            f"{name}: column {column!r} is {kinds[0]} in one chunk and {kinds[1]} in another; "
            "give it one type, as with the dtype of pandas.read_csv"
        ) from None


def _batches_of(name: str, chunks: Iterable[Any], types_may_vary: bool) -> Iterator[Any]:
    """Yield batches of a few megabytes, all with the columns of the first in its order."""
    names = None
    for number, chunk in enumerate(chunks, 1):
        place = f"{name}, chunk {number}" if types_may_vary else name
        try:
            for batch in _arrow_batches(chunk):
                names = names or batch.schema.names
                if batch.schema.names != names:
                    if odd := set(names).symmetric_difference(batch.schema.names):
                        raise DataError(f"{place}: only some chunks have {listing(sorted(odd))}")
                    batch = batch.select(names)
                step = max(_BATCH_BYTES * len(batch) // max(batch.nbytes, 1), 1)
                step = min(step, max(_BATCH_BYTES // (8 * len(names) or 1), 64))
                for start in range(0, len(batch) or 1, step):
                    yield _plain(batch.slice(start, step), types_may_vary)
        except MemoryError:  # Arrow's is also one of its other errors.
            raise
        except (pa.ArrowException, OverflowError) as error:
            raise DataError(f"{place}: {'; '.join(map(str, error.args))}") from None


def _arrow_batches(chunk: Any) -> Iterator[Any]:
    if _has(chunk, "collect_batches"):  # A lazy frame has no stream interface.
        for frame in chunk.collect_batches():
            yield from _arrow_batches(frame)
    elif _has(chunk, "scanner"):  # Nor has a data set, which by default reads far ahead.
        yield from chunk.scanner(batch_readahead=1, fragment_readahead=1).to_batches()
    elif not is_table(chunk) or (isinstance(chunk, Mapping) and not _holds_columns(chunk)):
        raise DataError(
            f"a chunk must be a frame, an array with two axes, a list of dicts or a dict of "
            f"columns, got {brief.repr(chunk)}"
        )
    elif _has(chunk, "__arrow_c_stream__"):
        reader = pa.RecordBatchReader.from_stream(chunk)
        n_rows = len(chunk) if _has(chunk, "iloc") else -1
        schema, index = with_range_index(reader.schema, n_rows)
        for batch in itertools.chain([_empty(reader.schema)], reader):
            columns = batch.columns
            if len(schema) > len(columns):
                own, index = index[: len(batch)], index[len(batch) :]
                columns.append(arrow_column(np.arange(own.start, own.stop, own.step)))
            yield pa.RecordBatch.from_arrays(columns, schema=schema)
    elif isinstance(chunk, Mapping):
        yield from pa.table({str(key): values for key, values in chunk.items()}).to_batches()
    elif isinstance(chunk, list):
        keys = dict.fromkeys(itertools.chain.from_iterable(chunk))
        yield from _arrow_batches({key: [row.get(key) for row in chunk] for key in keys})
    else:
        step = max(_BATCH_BYTES // (8 * chunk.shape[1] or 1), 1)
        for start in range(0, chunk.shape[0], step):
            columns = np.asanyarray(chunk[start : start + step]).T
            yield from _arrow_batches({f"column_{n}": one for n, one in enumerate(columns, 1)})


def _empty(schema: Any) -> Any:
    """A table without rows may give no batch, and still has columns."""
    return pa.RecordBatch.from_arrays([pa.nulls(0, field.type) for field in schema], schema=schema)


def _plain(batch: Any, types_may_vary: bool) -> Any:
    """Return a batch with the types that Parquet would give back.

    Where types may vary, a column without values has none. pandas makes floats of it.
    """
    fields, columns = list(batch.schema), batch.columns
    for index, column in enumerate(columns):
        if types_may_vary and column.null_count == len(column):
            columns[index] = pa.nulls(len(column))
        elif column.type == pa.string_view():
            columns[index] = column.cast(pa.large_string())
        elif pa.types.is_dictionary(column.type) and column.type.value_type == pa.string_view():
            values = column.dictionary.cast(pa.large_string())
            columns[index] = pa.DictionaryArray.from_arrays(column.indices.cast("int32"), values)
        fields[index] = fields[index].with_type(columns[index].type).with_nullable(True)
    return pa.RecordBatch.from_arrays(columns, schema=pa.schema(fields, batch.schema.metadata))
