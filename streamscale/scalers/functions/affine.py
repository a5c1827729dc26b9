"""The affine function: y = (x - center) / scale, stretched over a range and clipped."""

import functools
import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from streamscale import threads
from streamscale.arrays import Floats, Ints
from streamscale.errors import TOO_LARGE, DataError, overflow_error
from streamscale.native import startup
from streamscale.native.compiler import helper, kernel
from streamscale.scalers.functions.numeric import NumericFunction
from streamscale.table.block import Block
from streamscale.table.panels import Panel, Task, divide, flat_groups, is_large, lanes_for


class Coefficients(NamedTuple):
    """The numbers of one column. In `Affine.coefficients`, each field is an array of all."""

    center: Any
    center_low: Any  # What rounding left out of the center.
    scale: Any
    low: Any  # Where 0 goes, after centering and scaling.
    high: Any  # Where 1 goes.
    floor: Any  # No result is lower.
    ceiling: Any  # No result is higher.
    fill: Any  # The result for a missing value.


IDENTITY = Coefficients(0.0, 0.0, 1.0, 0.0, 1.0, -math.inf, math.inf, math.nan)
_FIELDS = len(IDENTITY)


@helper
def stretched(z: float, k: Coefficients) -> float:
    y = z
    if k.low != 0.0 or k.high != 1.0:
        # Measuring from the nearer end makes both ends exact.
        span = k.high - k.low
        y = k.low + z * span if z < 0.5 else k.high + (z - 1.0) * span
    y = k.floor if y < k.floor else y
    return float(k.ceiling if y > k.ceiling else y)


@helper
def _standardized(x: float, k: Coefficients) -> float:
    return float(((x - k.center) - k.center_low) / k.scale)


@helper
def forward(x: float, k: Coefficients) -> float:
    y = stretched(_standardized(x, k), k)
    return float(k.fill if math.isnan(x) else y)


@helper
def _backward(y: float, k: Coefficients) -> float:
    return float(((y - k.low) / (k.high - k.low) * k.scale + k.center_low) + k.center)


class _CoefficientTable(NamedTuple):
    """A row for each field of `Coefficients`. Each further array would slow a kernel's call."""

    table: Floats

    def mapped(self, slot: int, x: float) -> float:
        return forward(x, _column(self.table, slot))

    def unmapped(self, slot: int, y: float) -> float:
        return _backward(y, _column(self.table, slot))


@dataclass(frozen=True, eq=False)
class Affine(NumericFunction):
    parameters: Coefficients
    unlearned: Coefficients  # These serve for any column that is not among the features.

    def slopes(self) -> dict[Hashable, float]:
        k = self.parameters
        slopes = np.where(self.inputs.has_values, (k.high - k.low) / k.scale, 0.0)
        return dict(zip(self.inputs.features.labels(), slopes.tolist(), strict=True))

    @functools.cached_property
    def _table(self) -> Floats:
        """A row for each field. The features are followed by `unlearned`, and by `IDENTITY` as
        the last column, which is where the slot PASS_THROUGH points."""
        return np.column_stack([np.array(self.parameters), self.unlearned, IDENTITY])

    @property
    def compiled(self) -> _CoefficientTable:
        return _CoefficientTable(self._table)

    def apply(self, block: Block, slots: Ints, *, inverse: bool = False) -> Block:
        table = self._table.take(np.minimum(slots, self.inputs.features.width), axis=1)
        if block.sparse is None:
            return _apply_dense(block, table, inverse)
        if self.inputs.sparse_error is not None:
            raise DataError(self.inputs.sparse_error)
        return _apply_sparse(block, table, inverse)


def _apply_dense(block: Block, table: Floats, inverse: bool) -> Block:
    """Return a new block of the same layout and float types."""
    direction = True if inverse else None  # numba compiles just the branch that this type takes.
    panels = block.panels
    # Columns that come as separate arrays of one type get one matrix for their results.
    if len({(panel.shape, panel.dtype) for panel in panels}) == 1 and panels[0][:, :1].size == 1:
        shared = np.empty((len(panels), *panels[0].shape), panels[0].dtype)
        targets, result = list(shared), Block(block.names, block.n_rows, [shared[:, 0]])
    else:
        targets = [np.empty_like(panel, order="C") for panel in panels]
        result = Block(block.names, block.n_rows, targets)

    def work(task: Task) -> bool:
        width = panels[task.panel].shape[2]
        lanes = np.empty((_FIELDS, lanes_for(width, task.stop - task.start)))
        source, target = (flat_groups(side[task.panel], task) for side in (panels, targets))
        span = task.start * width, task.stop * width
        run = startup.quickest(_map_groups, 4e-6 * len(source) * (span[1] - span[0] + lanes.size))
        return run(source, *span, table, task.columns.start, width, lanes, direction, target)

    tasks = divide(panels)
    if not all(threads.run_all(work, tasks, is_large(panels))):
        for position, (xs, ys) in enumerate(zip(block.columns(), result.columns(), strict=True)):
            if len(rows := np.flatnonzero(np.isinf(xs) | np.isinf(ys))):
                raise overflow_error(xs[rows[0]], TOO_LARGE, block.name_at(position), int(rows[0]))
    return result


@helper
def _column(k: Floats, i: int) -> Coefficients:
    return Coefficients(k[0, i], k[1, i], k[2, i], k[3, i], k[4, i], k[5, i], k[6, i], k[7, i])


@helper
def _only_standardizes(k: Coefficients) -> bool:
    is_unclipped = k.floor == -math.inf and k.ceiling == math.inf
    # The loop for such columns finds an infinite value by its result, and inf / inf would hide it.
    is_plain = k.low == 0.0 and k.high == 1.0 and k.scale < math.inf
    return bool(is_unclipped and is_plain and math.isnan(k.fill))


@kernel
def _map_groups(
    source: Panel,
    start: int,
    stop: int,
    table: Floats,
    first_column: int,
    width: int,
    lanes: Floats,
    inverse: bool | None,
    target: Panel,
) -> bool:
    """Map a stretch of each group, and tell whether no value or result was infinite."""
    step, infinite = lanes.shape[1], 0
    for group in range(len(source)):
        for field in range(_FIELDS):
            for repeat in range(0, step, width):
                for i in range(width):
                    lanes[field, repeat + i] = table[field, first_column + group * width + i]
        is_simple = inverse is None
        for i in range(width):
            is_simple &= _only_standardizes(_column(lanes, i))
        for at in range(start, stop, step):
            xs = source[group][at : at + step if at + step < stop else stop]
            ys = target[group][at:]
            if is_simple:  # Most scalers are, and this loop takes half the time.
                for i in range(len(xs)):
                    ys[i] = _standardized(np.float64(xs[i]), _column(lanes, i))
                    infinite |= abs(ys[i]) == math.inf
                continue
            for i in range(len(xs)):
                x = np.float64(xs[i])
                if inverse is None:
                    ys[i] = forward(x, _column(lanes, i))
                else:
                    ys[i] = _backward(x, _column(lanes, i))
                infinite |= (abs(x) == math.inf) | (abs(ys[i]) == math.inf)
    return bool(infinite == 0)


def _apply_sparse(block: Block, table: Floats, inverse: bool) -> Block:
    matrix, result = block.sparse, block.sparse.copy()
    index = _map_stored(result.data, result.indices, table, inverse)
    if index < len(result.data):
        row = int(np.searchsorted(matrix.indptr, index, side="right")) - 1
        column = block.name_at(int(matrix.indices[index]))
        raise overflow_error(matrix.data[index], TOO_LARGE, column, row)
    return Block(block.names, block.n_rows, [], result)


@kernel
def _map_stored(values: Any, columns: Ints, table: Floats, inverse: bool) -> int:
    """Map the values in place, and return how many came before any that was or became infinite."""
    for index in range(len(values)):
        x, k = np.float64(values[index]), _column(table, columns[index])
        values[index] = _backward(x, k) if inverse else forward(x, k)
        if abs(x) == math.inf or abs(values[index]) == math.inf:
            return index
    return len(values)
