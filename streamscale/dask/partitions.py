"""A scaler for each partition, and a tree of merges above them."""

import contextlib
from collections.abc import Iterator
from typing import Any, TypeVar

import dask
import numpy as np
from dask.array import Array

from streamscale.containers.axis import Axis, other_axes
from streamscale.errors import CellError, DataError, SettingsError
from streamscale.saving import copy_for_workers
from streamscale.steps.function import Function
from streamscale.steps.merging import merge
from streamscale.steps.passes import first_pass, other_passes
from streamscale.steps.transformer import Transformer

_Transformer = TypeVar("_Transformer", bound=Transformer)

_FAN_IN = 8


def fit(scaler: _Transformer, data: Any) -> _Transformer:
    """Do what `scaler.fit` does, for a Dask frame or array, and return the scaler.

    Like that method, it starts afresh, leaves a frozen scaler as it is, and changes nothing after
    an error.

    Examples
    --------
    >>> import dask.array as da
    >>> import streamscale as ss
    >>> fit(ss.StandardScaler(), da.arange(10, chunks=3)[:, None]).mean_
    array([4.5])
    """
    data = _checked(scaler, data)
    if scaler.frozen:
        return scaler
    refuse_forgetting(scaler)
    layout = None
    if not isinstance(data, Array):
        settings, names = scaler.checked, list(data.columns)
        layout, used = settings.layout_for(names), list(filter(settings.schema.is_used, names))
        settings.schema.refuse_repeated(used)
        if 0 < len(used) < len(names) and not settings.takes_whole_table:
            data = data[used]  # So Dask need not read the other columns.
    with dask.config.set({"optimization.tune.active": False}):  # It would renumber the partitions.
        parts = data.to_delayed().ravel() if isinstance(data, Array) else data.to_delayed()

    def learn(learner: Transformer) -> Transformer:
        unfitted = _shared(copy_for_workers(learner))
        level = [dask.delayed(_fit_part)(unfitted, part, at) for at, part in enumerate(parts)]
        while len(level) > 1:
            starts = range(0, len(level), _FAN_IN)
            level = [dask.delayed(merge)(level[start : start + _FAN_IN]) for start in starts]
        return level[0].compute()  # type: ignore[no-any-return]

    fresh = scaler.unfitted_copy()
    merged = other_passes(fresh, learn(first_pass(fresh)), learn)
    if not merged.is_fitted:
        raise DataError("there are no rows to learn from: every partition is empty")
    merged.state.layout = layout
    scaler.state = merged.state
    return scaler


def transform(scaler: Transformer, data: Any) -> Any:
    """Return a Dask frame or array scaled, lazily, by the statistics that `scaler` has now."""
    data = _checked(scaler, data)
    function = scaler.state.function()
    # Scaling no rows gives the result's types, and refuses wrong columns before any work.
    if not isinstance(data, Array):
        meta = function.transform(_meta_of(data), dense=True)
        return data.map_partitions(_scale, _shared(function), meta=meta, enforce_metadata=False)
    position, chunks = function.inputs.axis.position_in(data.shape), list(data.chunks)
    shape = [size if at == position else 0 for at, size in enumerate(data.shape)]
    meta = function.transform(np.empty(shape, data.dtype))
    chunks[position] = (meta.shape[position],)  # One-hot encoding changes the width.
    if not isinstance(_meta_of(data), np.ndarray):
        meta = _meta_of(data).astype(meta.dtype)
    return data.map_blocks(_scale, _shared(function), meta=meta, chunks=tuple(chunks))


def refuse_forgetting(scaler: Transformer) -> None:
    if scaler.checked.needs_order:
        raise SettingsError(
            "a scaler that forgets by window_size, by expire or by a halflife in rows needs its "
            "rows in order, so Dask cannot spread them; fit it on one machine"
        )


def _checked(scaler: object, data: Any) -> Any:
    """Check both arguments, and return the data in partitions of whole rows."""
    if not isinstance(scaler, Transformer):
        raise SettingsError(f"scaler must be a streamscale scaler, got {type(scaler).__name__}")
    if not dask.is_dask_collection(data) or not hasattr(data, "_meta"):
        raise SettingsError(
            f"data must be a Dask frame or array, got {type(data).__name__}; "
            "the scaler's own fit and transform take data that is in memory"
        )
    if data.ndim < 2:
        raise DataError(
            f"expected 2D data of rows by features, got {data.ndim}D; "
            "for one feature, use series.to_frame() or array[:, None]"
        )
    if not isinstance(data, Array):
        scaler.checked.check_table()
        return data
    # Blocks that lie side by side would be taken for more rows of the same columns.
    position = (scaler.checked.feature_axis or Axis()).position_in(data.shape)
    return data.rechunk({position: -1}) if data.numblocks[position] > 1 else data


def _meta_of(data: Any) -> Any:
    """Return an empty frame or array with the types of a Dask collection."""
    return data._meta  # noqa: SLF001 - this is Dask's documented name for it.


def _shared(value: object) -> Any:
    """Put an object in the graph once, however many tasks use it."""
    return dask.delayed(value, traverse=False)


@contextlib.contextmanager
def _locating_errors(part: Any, partition: int) -> Iterator[None]:
    try:
        yield
    except CellError as error:
        place = f"partition {partition}"
        if error.row is not None and hasattr(part, "index"):
            place += f", index {part.index[error.row]}"
        raise DataError(f"{place}, {error}") from None
    except DataError as error:
        raise DataError(f"partition {partition}: {error}") from None


def _fit_part(unfitted: Transformer, part: Any, partition: int) -> Transformer:
    with _locating_errors(part, partition):
        position = (unfitted.checked.feature_axis or Axis()).position_in(part.shape)
        return unfitted.clone().fit(part) if all(other_axes(part.shape, position)) else unfitted


def _scale(part: Any, function: Function, partition_info: Any = None, block_id: Any = None) -> Any:
    """Dask fills in `partition_info` for a frame, and `block_id` for an array."""
    with _locating_errors(part, block_id[0] if block_id else partition_info["number"]):
        return function.transform(part, dense=partition_info is not None)  # A frame stays one.
