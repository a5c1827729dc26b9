"""Large arrays, on disk or in need of converting, as one slice of rows after another.

A *slab* is read at once, in the array's own type. It is cut into slices, which are smaller, since
each of their values may grow to eight bytes.
"""

import contextlib
import itertools
import math
import mmap
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from streamscale.arrays import Floats, read_only
from streamscale.containers.axis import Axis, is_array, other_axes, rows_of, shaped_as
from streamscale.table.numbers import as_array, as_weights, check_weight_count
from streamscale.table.table import numbering_rows

_SLICE_VALUES = 1 << 19
_SLAB_BYTES = 12 << 20
_MAPPED_BYTES = 4 << 20  # So much of a mapped file is touched before its pages are given back.
_UNPACKED_BYTES = 2 << 20

Box = tuple[slice, ...]
Work = Callable[[NDArray[Any], Floats | None, Box], object]


def needs_slices(data: Any, axis: Axis) -> bool:
    """Tell whether this is a large array that the kernels cannot, or should not, take whole."""
    if not is_array(data) or math.prod(data.shape) <= _SLICE_VALUES or len(data.shape) < 2:
        return False
    if type(data) is not np.ndarray:
        return not hasattr(data, "__dask_graph__")  # Each slice might compute all of it again.
    is_last = axis.position_in(data.shape) == data.ndim - 1
    is_matrix = data.flags.forc if data.ndim == 2 else data.flags.c_contiguous and is_last
    is_float = data.dtype in (np.float64, np.float32) and data.flags.aligned
    must_be_copied = not (is_matrix and is_float)
    return must_be_copied or _mapping_of(data) is not None


def visit_slices(array: Any, axis: Axis, work: Work, sample_weight: Any = None) -> None:
    """Call `work` with each slice, the weights of its rows, and its place in the array.

    The rows come in the order of `rows_of`, and an error names its row among them all. The
    next slice may overwrite them.
    """
    position, done = axis.position_in(array.shape), 0
    first = int(position == 0)  # This is the axis of the samples.
    weights_of = _weight_reader(sample_weight, array.shape[first])
    # New memory for each slice would cost more in page faults than the work on it does.
    room = np.empty(max(_SLICE_VALUES, array.shape[position]))
    for outer in _boxes(array.shape, position, _SLAB_BYTES // array.dtype.itemsize, _units(array)):
        slab = _read(array, outer)
        for inner in _boxes(slab.shape, position, _SLICE_VALUES, [1] * slab.ndim):
            pairs = zip(outer, inner, strict=True)
            box = tuple(slice(a.start + b.start, a.start + b.stop) for a, b in pairs)
            rows = rows_of(slab[inner], position)
            # As floats, integers can hold the gaps that `na` makes. A mask must not be lost.
            if rows.dtype.kind in "iu" and not isinstance(rows, np.ma.MaskedArray):
                floats = room[: rows.size].reshape(rows.shape, order=_order_of(rows))
                floats[...] = rows
                rows = floats
            weights = weights_of(box[first], len(rows))
            with numbering_rows(range(done, done + len(rows))):
                work(rows, weights, box)
            done += len(rows)
        del slab, rows  # Otherwise two slabs would be in memory at once.


def map_slices(array: Any, axis: Axis, change: Callable[[Any], NDArray[Any]]) -> NDArray[Any]:
    """Return an array of the same shape, with the floats that `change` makes of each slice."""
    kind = np.float32 if array.dtype.char == "f" else np.float64
    result = np.empty(array.shape, kind, _order_of(array))

    def store(rows: NDArray[Any], _: object, box: Box) -> None:
        result[box] = shaped_as(change(rows), result[box].shape, axis.position_in(array.shape))

    visit_slices(array, axis, store)
    return result


def _order_of(array: Any) -> Literal["C", "F"]:
    return "F" if isinstance(array, np.ndarray) and np.isfortran(array) else "C"


def _weight_reader(given: Any, n_samples: int) -> Callable[[slice, int], Floats | None]:
    """Return a function from some samples, and the number of their rows, to the rows' weights."""
    is_on_disk = hasattr(given, "chunks") and hasattr(given, "shape")
    if given is not None and not is_on_disk:
        given = as_array(given, "the sample weights")
    if shape := getattr(given, "shape", ()):
        check_weight_count(shape, n_samples)

    def read(part: slice, n_rows: int) -> Floats | None:
        with numbering_rows(samples := range(n_samples)[part]):
            weights = as_weights(_read(given, (part,)) if shape else given, len(samples))
        return None if weights is None else read_only(weights.repeat(n_rows // len(samples)))

    return read


def _boxes(shape: tuple[int, ...], position: int, most: int, units: Sequence[int]) -> Iterator[Box]:
    """Cut a shape into runs of whole rows, of at most `most` values unless one row has more. Where
    that leaves room, an axis is cut at multiples of its unit."""
    steps, size = list(shape), math.prod(shape)
    for axis in other_axes(tuple(range(len(shape))), position):
        if size > most:
            size //= shape[axis]  # This is one step's. If it fits, no later axis is cut.
            step = max(most // size, 1)
            steps[axis] = (step - step % units[axis]) or step
    cuts = [
        [slice(start, min(start + step, length)) for start in range(0, length, step)]
        for length, step in zip(shape, steps, strict=True)
    ]
    return itertools.product(*cuts)


def _units(array: Any) -> Sequence[int]:
    """Return the shape of the pieces in which an array is stored, and so must be unpacked."""
    chunks = getattr(array, "chunks", None)
    is_shape = isinstance(chunks, tuple) and all(isinstance(size, int) for size in chunks)
    return chunks if is_shape and chunks else [1] * len(array.shape)


def _read(array: Any, box: Box) -> NDArray[Any]:
    if math.prod(units := _units(array)) > 1:
        slab = np.empty([cut.stop - cut.start for cut in box], array.dtype)
        _copy_chunked(array, box, units, slab)
        return slab
    part: NDArray[Any] = np.asanyarray(array[box])
    if (mapping := _mapping_of(part)) is None:
        return part
    copy = np.empty_like(part, subok=False)
    _copy_mapped(part, copy, mapping)
    return copy


def _copy_chunked(array: Any, box: Box, units: Sequence[int], target: NDArray[Any]) -> None:
    """Ask for a few chunks at a time, since zarr would unpack many at once, each in a thread."""
    pairs = zip(box, units, strict=True)
    counts = [(cut.stop - 1) // unit - cut.start // unit + 1 for cut, unit in pairs]
    if max(counts) == 1 or math.prod([*counts, *units, target.itemsize]) <= _UNPACKED_BYTES:
        target[...] = array[box]
        return
    cut, unit = box[axis := counts.index(max(counts))], units[axis]
    middle = (cut.start // unit + counts[axis] // 2) * unit
    halves = slice(cut.start, middle), slice(middle, cut.stop)
    for half, own in zip(halves, np.split(target, [middle - cut.start], axis), strict=True):
        _copy_chunked(array, (*box[:axis], half, *box[axis + 1 :]), units, own)


def _mapping_of(array: Any) -> mmap.mmap | None:
    """Return the mapped file behind an array, if its pages can be given back without a loss."""
    if isinstance(array, np.ma.MaskedArray) or not hasattr(mmap, "MADV_DONTNEED"):
        return None
    while isinstance(array.base, np.ndarray):
        array = array.base
    # In the mode "c", the user's changes exist nowhere but in those pages.
    is_shared = isinstance(array, np.memmap) and array.mode != "c"
    return array.base if is_shared and isinstance(array.base, mmap.mmap) else None


def _copy_mapped(source: NDArray[Any], target: NDArray[Any], mapping: mmap.mmap) -> None:
    """A page that was read would stay resident. In a file that is stored by column, a few rows
    touch pages all over it, so those are given back several times for one slab."""
    spans = np.abs(source.strides) * (np.array(source.shape) - 1)
    if spans.sum() > _MAPPED_BYTES:
        halves = (np.array_split(one, 2, int(spans.argmax())) for one in (source, target))
        for half, its_target in zip(*halves, strict=True):
            _copy_mapped(half, its_target, mapping)
        return
    target[...] = source
    with contextlib.suppress(OSError):  # Pages that are locked must stay.
        mapping.madvise(mmap.MADV_DONTNEED)
