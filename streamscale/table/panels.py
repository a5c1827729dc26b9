"""How a chunk lies in memory, and how work on it is divided.

A chunk is a list of panels side by side. A panel is a C-contiguous array of shape
(groups, rows, width). A row-major matrix is one panel of shape (1, rows, columns), a
column-major one is (columns, rows, 1), and a lone column is (1, rows, 1). So one kernel reads
all three where they lie, as flat runs of `lanes` values.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

Panel = NDArray[Any]

_TASK_VALUES = 1 << 19
_TASK_ROWS = 1024


class Task(NamedTuple):
    panel: int
    groups: slice
    columns: slice  # The groups' place among the columns of the chunk.
    start: int
    stop: int


def divide(panels: Sequence[Panel]) -> list[Task]:
    """Cut a chunk into tasks. The cuts depend on its shape alone, never on the thread count."""
    return _divided(*[panel.shape for panel in panels])


@functools.lru_cache(8)
def _divided(*shapes: tuple[int, ...]) -> list[Task]:
    tasks, column = [], 0
    for index, (groups, rows, width) in enumerate(shapes):
        row_step = max(_TASK_VALUES // width, _TASK_ROWS)
        group_step = max(_TASK_VALUES // (max(rows, 1) * width), 1)
        for first in range(0, groups, group_step):
            last = min(first + group_step, groups)
            columns = slice(column + first * width, column + last * width)
            for start in range(0, rows, row_step):
                stop = min(start + row_step, rows)
                tasks.append(Task(index, slice(first, last), columns, start, stop))
        column += groups * width
    return tasks


def flat_groups(panel: Panel, task: Task) -> Panel:
    """Return a view of the task's groups, each as one flat run of all its rows."""
    return panel.reshape(len(panel), -1)[task.groups]


def is_large(panels: Sequence[Panel]) -> bool:
    """Tell whether a chunk is worth waking other threads for."""
    return sum(panel.size for panel in panels) > _TASK_VALUES


def lanes_for(width: int, rows: int) -> int:
    """Return how many values to treat as one long row, so that narrow data fills the vectors."""
    if width >= 256 or rows < 32:
        return width
    lanes = math.lcm(width, 8)
    wanted = 128 if rows * width >= 8192 else 32
    return lanes * -(-wanted // lanes)
