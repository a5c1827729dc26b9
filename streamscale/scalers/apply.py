"""The formula applied to a whole block, in whatever layout it has."""

import math
from typing import Any

import numpy as np

from streamscale import threads
from streamscale.arrays import Floats, Ints
from streamscale.errors import INFINITE, CellError
from streamscale.inputs.block import Block
from streamscale.native.compiler import kernel
from streamscale.scalers.formula import COEFFICIENTS, backward, centred, column, forward, is_bare
from streamscale.stats.panels import Panel, Task, divide, flat_groups, is_large, lanes_for


def apply(block: Block, coefficients: Floats, *, inverse: bool = False) -> Block:
    """Return a new block of the same layout and float types."""
    direction = True if inverse else None  # Two types, so each direction compiles only its own.
    if block.sparse is not None:
        return _apply_sparse(block, coefficients, inverse)
    results = _room_for(block.panels)

    def work(task: Task) -> bool:
        panel = block.panels[task.panel]
        lanes = np.empty((COEFFICIENTS, lanes_for(panel.shape[2], task.stop - task.start)))
        source, target = flat_groups(panel, task), flat_groups(results[task.panel], task)
        first, width = task.columns.start, panel.shape[2]
        span = task.start * width, task.stop * width
        return _apply(source, *span, coefficients, first, width, lanes, direction, target)

    tasks = divide(block.panels)
    sound = threads.run_all(work, tasks) if is_large(block.panels) else list(map(work, tasks))
    scaled = Block(block.names, block.n_rows, results)
    if not all(sound):
        for position, (before, after) in enumerate(
            zip(block.columns(), scaled.columns(), strict=True)
        ):
            if len(rows := np.flatnonzero(np.isinf(before) | np.isinf(after))):
                raise block.named(refusal(before[rows[0]], position, int(rows[0])))
    return scaled if len(results) < 2 else _joined(scaled)


def _room_for(panels: list[Panel]) -> list[Panel]:
    """Lone columns of one type share one array, so that the result is a single matrix."""
    if len({(panel.shape, panel.dtype) for panel in panels}) == 1 and panels[0][:, :1].size == 1:
        return list(np.empty((len(panels), *panels[0].shape), panels[0].dtype))
    return [np.empty_like(panel, order="C") for panel in panels]


def _joined(block: Block) -> Block:
    shared = block.panels[0].base
    return block if shared is None else Block(block.names, block.n_rows, [shared[:, 0]])


def refusal(value: float, position: int, row: int | None = None) -> CellError:
    too_large = f"{value:.6g} gives a result that is too large for its float type"
    return CellError(INFINITE if math.isinf(value) else too_large, position, row)


@kernel
def _apply(
    source: Panel,
    start: int,
    stop: int,
    coefficients: Floats,
    first: int,
    width: int,
    lanes: Floats,
    inverse: bool | None,
    target: Panel,
) -> bool:
    """Scale a stretch of each group, and tell whether no value or result was infinite."""
    step, infinite = lanes.shape[1], 0
    for group in range(len(source)):
        for field in range(COEFFICIENTS):
            for repeat in range(0, step, width):
                for i in range(width):
                    lanes[field, repeat + i] = coefficients[field, first + group * width + i]
        bare = inverse is None
        for i in range(width):
            # The lean loop finds an infinite value by its result, and inf / inf would hide it.
            bare &= is_bare(column(lanes, i)) and column(lanes, i).divisor < math.inf
        for at in range(start, stop, step):
            xs = source[group][at : at + step if at + step < stop else stop]
            ys = target[group][at:]
            if bare:  # Most scalers are, and this loop takes half the time.
                for i in range(len(xs)):
                    ys[i] = centred(np.float64(xs[i]), column(lanes, i))
                    infinite |= abs(ys[i]) == math.inf
                continue
            for i in range(len(xs)):
                x = np.float64(xs[i])
                if inverse is None:
                    ys[i] = forward(x, column(lanes, i))
                else:
                    ys[i] = backward(x, column(lanes, i))
                infinite |= (abs(x) == math.inf) | (abs(ys[i]) == math.inf)
    return infinite == 0


def _apply_sparse(block: Block, coefficients: Floats, inverse: bool) -> Block:
    matrix = block.sparse
    result = matrix.copy()
    index = _apply_stored(result.data, result.indices, coefficients, inverse)
    if index >= 0:
        row = int(np.searchsorted(matrix.indptr, index, side="right")) - 1
        raise block.named(refusal(matrix.data[index], int(matrix.indices[index]), row))
    return Block(block.names, block.n_rows, [], result)


@kernel
def _apply_stored(values: Any, columns: Ints, coefficients: Floats, inverse: bool) -> int:
    for index in range(len(values)):
        x, k = np.float64(values[index]), column(coefficients, columns[index])
        values[index] = backward(x, k) if inverse else forward(x, k)
        if abs(x) == math.inf or abs(values[index]) == math.inf:
            return index
    return -1
