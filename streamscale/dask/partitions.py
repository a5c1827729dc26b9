"""A scaler for each partition, and a tree of merges above them."""

import contextlib
import copy
from collections.abc import Iterator
from typing import Any, TypeVar

import dask
import numpy as np

from streamscale.errors import CellError, DataError, SettingsError
from streamscale.inputs.dispatch import as_chunk
from streamscale.scalers.base import Scaler
from streamscale.scalers.merging import merge

_Scaler = TypeVar("_Scaler", bound=Scaler)

_FAN_IN = 8


def fit(scaler: _Scaler, data: Any) -> _Scaler:
    """Do what `scaler.fit` does, for a Dask frame or array, and return the scaler.

    So it starts afresh, leaves a frozen scaler as it is, and changes nothing after an error.

    Examples
    --------
    >>> import dask.array as da
    >>> import streamscale as ss
    >>> fit(ss.StandardScaler(), da.arange(10, chunks=3)[:, None]).mean_
    array([4.5])
    """
    _check_scaler(scaler)
    data = _in_whole_rows(data)
    if scaler.frozen:
        return scaler
    refuse_forgetting(scaler)
    layout = None
    if not _is_array(data):
        header, columns = as_chunk(data._meta), scaler._config().columns
        layout = None if columns is None or list(columns) == header.names else list(data.columns)
        if positions := header.positions_of(columns):
            data = data[header.names_at(positions)]  # So Dask need not read the other columns.
    blank = _shared(scaler._blank())
    with dask.config.set({"optimization.tune.active": False}):  # It would renumber the partitions.
        parts = data.to_delayed().ravel() if _is_array(data) else data.to_delayed()
    level = [dask.delayed(_fit_part)(blank, part, index) for index, part in enumerate(parts)]
    while len(level) > 1:
        starts = range(0, len(level), _FAN_IN)
        level = [dask.delayed(merge)(level[start : start + _FAN_IN]) for start in starts]
    state = level[0].compute()._state
    if state is None:
        raise DataError("there are no rows to learn from: every partition is empty")
    state.layout = layout
    scaler._set_state(state)
    return scaler


def transform(scaler: Scaler, data: Any) -> Any:
    """Return a Dask frame or array scaled, lazily, by the statistics that `scaler` has now."""
    _check_scaler(scaler)
    data = _in_whole_rows(data)
    twin = copy.deepcopy(scaler).set_output(transform="default")
    # Scaling no rows gives the result's types, and refuses wrong columns before any work.
    if not _is_array(data):
        meta = twin.transform(data._meta)
        return data.map_partitions(_scale_frame, _shared(twin), meta=meta, enforce_metadata=False)
    meta = twin.transform(np.empty((0, data.shape[1]), data.dtype))
    if not isinstance(data._meta, np.ndarray):
        meta = data._meta.astype(meta.dtype)
    return data.map_blocks(_scale_block, _shared(twin), meta=meta)


def refuse_forgetting(scaler: Scaler) -> None:
    if scaler._config().statistic.forgets:
        raise SettingsError(
            "a scaler that forgets (halflife or window_size) needs its rows in order, so Dask "
            "cannot spread them; fit it on one machine"
        )


def _check_scaler(scaler: object) -> None:
    if not isinstance(scaler, Scaler):
        raise SettingsError(f"scaler must be a streamscale scaler, got {type(scaler).__name__}")


def _is_array(data: Any) -> bool:
    return hasattr(data, "map_blocks")


def _in_whole_rows(data: Any) -> Any:
    if not dask.is_dask_collection(data) or not hasattr(data, "_meta"):
        raise SettingsError(
            f"data must be a Dask frame or array, got {type(data).__name__}; "
            "the scaler's own fit and transform take data that is in memory"
        )
    if data.ndim != 2:
        raise DataError(
            f"expected 2D data of rows by features, got {data.ndim}D; "
            "for one feature, use series.to_frame() or array[:, None]"
        )
    # Blocks that lie side by side would be taken for more rows of the same columns.
    return data.rechunk({1: -1}) if _is_array(data) and data.numblocks[1] > 1 else data


def _shared(scaler: Scaler) -> Any:
    """Put a scaler in the graph once, however many tasks use it."""
    return dask.delayed(scaler, traverse=False)


@contextlib.contextmanager
def _placed(part: Any, partition: int) -> Iterator[None]:
    try:
        yield
    except CellError as error:
        place = f"partition {partition}"
        if error.row is not None and hasattr(part, "index"):
            place += f", index {part.index[error.row]}"
        raise DataError(f"{place}, {error}") from None
    except DataError as error:
        raise DataError(f"partition {partition}: {error}") from None


def _fit_part(blank: Scaler, part: Any, partition: int) -> Scaler:
    with _placed(part, partition):
        return blank.clone().fit(part) if part.shape[0] else blank


def _scale_frame(part: Any, scaler: Scaler, partition_info: Any = None) -> Any:
    with _placed(part, partition_info["number"]):
        return scaler.transform(part)


def _scale_block(part: Any, scaler: Scaler, block_id: Any = None) -> Any:
    with _placed(part, block_id[0]):
        return scaler.transform(part)
