"""Histories that halve their resolution when full, so an endless stream takes constant memory."""

from dataclasses import dataclass, field

import numpy as np

from streamscale.arrays import Floats

_MOST_POINTS = 1024
_MOST_VALUES = 1 << 16
_FEWEST_POINTS = 4


@dataclass
class WeightPath:
    """The weights after every `stride` steps, from the start."""

    points: list[Floats] = field(default_factory=list)
    stride: int = 1

    def make_room(self, steps: int, width: int) -> None:
        """Thin the path so that it can hold `steps` steps."""
        is_narrow = width * _MOST_POINTS <= _MOST_VALUES
        capacity = _MOST_POINTS if is_narrow else max(_MOST_VALUES // width, _FEWEST_POINTS)
        while steps // self.stride >= capacity:
            self.points, self.stride = self.points[::2], 2 * self.stride

    def blank(self, steps: int, more: int, width: int) -> Floats:
        """Add the points that `more` steps will reach, and return them for a kernel to fill."""
        self.make_room(steps + more, width)
        points = np.empty(((steps + more) // self.stride - steps // self.stride, width))
        self.points.extend(points)
        return points

    def settle(self) -> None:
        """Let go of the earlier arrays from `blank`, which their last point would keep alive."""
        last = self.points[-1].base
        self.points = [p if p.base is None or p.base is last else p.copy() for p in self.points]


@dataclass
class Losses:
    """The summed loss and weight of every `stride` learning calls."""

    sums: list[float] = field(default_factory=list)
    weights: list[float] = field(default_factory=list)
    stride: int = 1
    calls: int = 0

    def append(self, loss: float, weight: float) -> None:
        self.sums.append(loss)
        self.weights.append(weight)
        if len(self.sums) == _MOST_POINTS:
            self.sums, self.weights = _in_pairs(self.sums), _in_pairs(self.weights)
            self.stride *= 2


def _in_pairs(values: list[float]) -> list[float]:
    return [first + second for first, second in zip(values[::2], values[1::2], strict=True)]
