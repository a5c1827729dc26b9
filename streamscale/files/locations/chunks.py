"""Data that is no file: a frame, an Arrow stream, or an iterable of chunks."""

import contextlib
import enum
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
from streamscale.files.cells.numbers import arrow_column, common_type, is_text
from streamscale.stores.base import PathLike

_BATCH_BYTES = 8 << 20


class _Form(enum.Enum):
    """What kind of table an object is. No library is imported to tell."""

    FRAME = "of pandas or polars, or an Arrow table"
    QUERY = "with Arrow's stream interface"
    LAZY_FRAME = "of polars"
    DATASET = "of pyarrow"
    COLUMNS = "in a dict"
    ROWS = "in a list of dicts"
    ARRAY = "with more than one axis"


def _form_of(data: Any) -> _Form | None:
    has = functools.partial(hasattr, type(data))  # A frame would take a name for a column's.
    if isinstance(data, Mapping):
        return _Form.COLUMNS if all(map(np.ndim, data.values())) else None
    if isinstance(data, list):
        is_row = data and isinstance(data[0], Mapping) and not _form_of(data[0])
        return _Form.ROWS if is_row else None
    if has("collect_batches") or has("scanner"):
        return _Form.LAZY_FRAME if has("collect_batches") else _Form.DATASET
    if not has("columns") and hasattr(data, "dtype"):  # A series may be one of paths.
        return _Form.ARRAY if len(getattr(data, "shape", ())) > 1 else None
    if has("__arrow_c_stream__"):  # Only rows that are in memory can be sliced.
        return _Form.FRAME if has("iloc") or has("slice") else _Form.QUERY
    return None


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
    def of_table(cls, data: Any) -> "Chunks | None":
        """Return None unless the data is one table, rather than a collection of paths or chunks."""
        if (form := _form_of(data)) is None:
            return None
        # A query is run only once, since it may give other rows a second time.
        is_query = form in (_Form.QUERY, _Form.LAZY_FRAME)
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
            with spooling(self.name, folder):
                spool = stack.enter_context(tempfile.TemporaryFile(dir=folder))
            ends, schema = [0], None
            for batch in self:
                schema = united(self.name, schema or batch.schema, batch.schema)
                with spooling(self.name, folder):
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
def spooling(name: object, folder: PathLike | None) -> Iterator[None]:
    """Explain a failure to write a temporary copy."""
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
    if (wider := common_type(kinds)) is None:
        raise DataError(
            f"{name}: column {column!r} is {kinds[0]} in one chunk and {kinds[1]} in another; "
            "give it one type, as with the dtype of pandas.read_csv"
        )
    return wider


def _batches_of(name: str, chunks: Iterable[Any], are_many: bool) -> Iterator[Any]:
    """Yield batches of a few megabytes, all with the columns of the first in its order."""
    names = None
    for number, chunk in enumerate(_with_own_errors(name, chunks), 1):
        place = f"{name}, chunk {number}" if are_many else name
        try:
            for batch in _arrow_batches(chunk):
                names = names or batch.schema.names
                if batch.schema.names != names:
                    if odd := set(names).symmetric_difference(batch.schema.names):
                        raise DataError(f"only some chunks have {listing(sorted(odd))}")
                    batch = batch.select(names)
                row_bytes = max(batch.nbytes // (len(batch) or 1), 8 * len(names), 1)
                for start in range(0, len(batch) or 1, step := _BATCH_BYTES // row_bytes + 1):
                    yield _plain(batch.slice(start, step), are_many)
        except MemoryError:  # Arrow's is also one of its other errors.
            raise
        except (pa.ArrowException, OSError, OverflowError, TypeError, ValueError) as error:
            raise DataError(f"{place}: {'; '.join(map(str, error.args))}") from error


def _with_own_errors(name: str, chunks: Iterable[Any]) -> Iterator[Any]:
    """Otherwise a database that goes away would be taken for a fault of the output."""
    try:
        yield from chunks
    except OSError as error:
        raise file_error("read", name, error) from error


def _arrow_batches(chunk: Any) -> Iterator[Any]:
    match _form_of(chunk):
        case _Form.FRAME:
            yield from _frame_batches(chunk)
        case _Form.QUERY:
            yield _empty((reader := pa.RecordBatchReader.from_stream(chunk)).schema)
            yield from reader
        case _Form.LAZY_FRAME:
            for frame in chunk.collect_batches():
                yield from _frame_batches(frame)
        case _Form.DATASET:
            yield from _dataset_batches(chunk)
        case _Form.COLUMNS:
            yield from pa.table({str(key): values for key, values in chunk.items()}).to_batches()
        case _Form.ROWS:
            keys = dict.fromkeys(itertools.chain.from_iterable(chunk))
            yield from pa.table(
                {str(key): [x.get(key) for x in chunk] for key in keys}
            ).to_batches()
        case _Form.ARRAY if len(chunk.shape) == 2 and not hasattr(chunk, "nnz"):
            for start in range(0, chunk.shape[0], step := _BATCH_BYTES // 8 // chunk.shape[1] + 1):
                columns = np.asanyarray(chunk[start : start + step]).T
                yield from _arrow_batches({f"column_{n}": x for n, x in enumerate(columns, 1)})
        case _:
            raise DataError(
                "a chunk must be a frame, a dense array with two axes, a list of dicts or a dict "
                f"of columns, got {brief.repr(chunk)}"
            )


def _dataset_batches(dataset: Any) -> Iterator[Any]:
    """A scan reads far ahead of a slow reader, so each row group gets a scan of its own."""
    yield _empty(dataset.schema)
    try:
        fragments = dataset.get_fragments()
    except ValueError:  # One that has a filter can be scanned only as a whole.
        yield from dataset.to_batches(batch_readahead=1, fragment_readahead=1, use_threads=False)
        return
    for whole in fragments:
        for part in whole.split_by_row_group() if hasattr(whole, "row_groups") else [whole]:
            yield from part.to_batches(schema=dataset.schema)


def _frame_batches(frame: Any) -> Iterator[Any]:
    """A pandas index is a column, unless it is only row numbers, as those that a filter leaves."""
    if hasattr(type(frame), "iloc") and frame.index.name is None and frame.index.dtype.kind == "i":
        frame = frame.reset_index(drop=True)
    reader = pa.RecordBatchReader.from_stream(frame)
    schema, index = with_range_index(reader.schema, len(frame))
    for batch in itertools.chain([_empty(reader.schema)], reader):
        columns = batch.columns
        if len(schema) > len(columns):
            own, index = index[: len(batch)], index[len(batch) :]
            columns.append(arrow_column(np.arange(own.start, own.stop, own.step)))
        yield pa.RecordBatch.from_arrays(columns, schema=schema)


def _empty(schema: Any) -> Any:
    """A table without rows may give no batch, and still has columns."""
    return pa.RecordBatch.from_arrays([pa.nulls(0, field.type) for field in schema], schema=schema)


def _plain(batch: Any, is_one_of_many: bool) -> Any:
    """Return a batch with the types that Parquet would give back."""
    fields, columns = [], []
    for field, column in zip(batch.schema, batch.columns, strict=True):
        if is_one_of_many and column.null_count == len(column):
            column = pa.nulls(len(column))  # pandas makes floats of any column without values.
        elif is_one_of_many:  # The next chunk may be written into the memory of this one.
            column = pa.concat_arrays([column])
        if pa.types.is_dictionary(column.type) and not is_text(column.type):
            column = column.dictionary_decode()
        if "string_view" in str(column.type):
            column = column.cast(_without_views(column.type))
        fields.append(field.with_type(column.type).with_nullable(True))
        columns.append(column)
    return pa.RecordBatch.from_arrays(columns, schema=pa.schema(fields, batch.schema.metadata))


def _without_views(kind: Any) -> Any:
    """polars keeps text in views, which much of Arrow cannot take."""
    if pa.types.is_dictionary(kind):
        return pa.dictionary(pa.int32(), _without_views(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_without_views(field.type)) for field in kind])
    if kind.num_fields:
        return pa.large_list(_without_views(kind.field(0).type))
    return pa.large_string() if kind == pa.string_view() else kind
