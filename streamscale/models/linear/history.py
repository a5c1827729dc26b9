"""A model's training history: its losses, and the path of its weights.

Both halve their resolution when they are full, so an endless stream takes constant memory. Kernels
only append. Making room returns new arrays, so an update that fails can go back to the old ones.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from streamscale.arrays import Floats, Ints, Records, copied_into
from streamscale.native.compiler import helper
from streamscale.storage import Document, checked_floats, require, saved_count, saved_floats

_MOST_POINTS = 1024
_MOST_PATH_VALUES = 1 << 16
_FEWEST_POINTS = 2
_COUNTS = np.dtype([("steps", np.int64), ("calls", np.int64)])
_LOSS = np.dtype([("total", np.float64), ("weight", np.float64)])


class History(NamedTuple):
    counts: Records  # One record: the steps taken, and the epochs or learning calls finished.
    losses: Records  # Sums for each 2**loss_halvings calls. The last in use is still filling.
    loss_halvings: int
    path: Floats  # The weights at the start, and after every 2**path_halvings steps.
    path_widths: Ints  # The number of features at each of those points.
    path_halvings: int
    width: int  # The number of features now.

    @classmethod
    def empty(cls, outputs: int) -> "History":
        path, widths = np.zeros((1, outputs, 0)), np.zeros(1, np.int64)
        return cls(np.zeros(1, _COUNTS), np.zeros(_MOST_POINTS, _LOSS), 0, path, widths, 0, 0)

    @property
    def steps(self) -> int:
        return int(self.counts["steps"][0])

    @property
    def calls(self) -> int:
        return int(self.counts["calls"][0])

    def with_room(
        self, more_steps: int, width: int, capacity: int, more_outputs: int = 0
    ) -> "History":
        """Return this history with room for more steps, and for weights of that capacity. It has
        few enough points for `more_outputs` to be added."""
        values = max(width * (self.path.shape[1] + more_outputs), 1)
        points = min(max(_MOST_PATH_VALUES // values, _FEWEST_POINTS), _MOST_POINTS)
        halvings = self.path_halvings
        while (self.steps + more_steps) >> halvings >= points:
            halvings += 1
        path, widths = self.path[:points], self.path_widths[:points]
        if (halvings, points, capacity) != (self.path_halvings, len(path), path.shape[2]):
            kept = slice(0, self._n_points(), 1 << halvings - self.path_halvings)
            path = copied_into(np.zeros((points, path.shape[1], capacity)), self.path[kept])
            widths = copied_into(np.zeros(points, np.int64), self.path_widths[kept])
        return self._replace(path=path, path_widths=widths, path_halvings=halvings, width=width)

    def with_outputs(self, outputs: int, first_weight: float) -> "History":
        """Return this history with more outputs at the end, whose weights had not yet moved."""
        _, known, capacity = self.path.shape
        thinned = self.with_room(0, self.width, capacity, outputs - known)
        path = np.full((len(thinned.path), outputs, capacity), first_weight)
        return thinned._replace(path=copied_into(path, thinned.path))

    def amend_last_step(self, coef: Floats) -> None:
        """Let the path end at these weights, if its last point is that of the last step."""
        if not self.steps % 2**self.path_halvings:
            last = self._n_points() - 1
            self.path[last], self.path_widths[last] = coef, self.width

    def record(self, coef: Floats, total: float, weight: float) -> None:
        """Do what `add_loss` and `add_step` do in a kernel."""
        sums = self.open_sums()
        self.losses[self.calls >> self.loss_halvings] = sums[0] + total, sums[1] + weight
        self.counts["steps"] += 1
        self.amend_last_step(coef)

    def after_call(self) -> "History":
        """Return this history with one more epoch or learning call finished."""
        history = self._replace(counts=np.array([(self.steps, self.calls + 1)], _COUNTS))
        if history.calls >> self.loss_halvings < _MOST_POINTS:
            return history
        losses = np.zeros(_MOST_POINTS, _LOSS)
        for name in ("total", "weight"):
            copied_into(losses[name], self.losses[name].reshape(-1, 2).sum(axis=1))
        return history._replace(losses=losses, loss_halvings=self.loss_halvings + 1)

    def _n_points(self) -> int:
        return (self.steps >> self.path_halvings) + 1

    def _losses_in_use(self) -> Records:
        return self.losses[: (self.calls >> self.loss_halvings) + 1]

    def open_sums(self) -> Floats:
        """Return the total loss and the weight of the entry that is still filling."""
        return np.array(self.losses[self.calls >> self.loss_halvings].item())

    def points(self, output: int) -> list[Floats]:
        """Return the path of one output's weights. Early points lack the later features."""
        widths = self.path_widths[: self._n_points()].tolist()
        return [self.path[point, output, :width] for point, width in enumerate(widths)]

    def mean_losses(self) -> list[float]:
        return [total / weight for total, weight in self._losses_in_use().tolist() if weight]

    def recent_loss(self) -> float:
        """Return the mean loss of the later half of the epochs or calls."""
        used = self._losses_in_use()
        used = used[used["weight"] > 0]
        later = used[len(used) // 2 :]
        return float(later["total"].sum() / later["weight"].sum())

    def mean_weight(self) -> float:
        """Return the mean weight of the rows that were learned."""
        return float(self._losses_in_use()["weight"].sum()) / max(self.steps, 1)

    def last_calls(self) -> Ints:
        """Return the number of the last epoch or call that each of `mean_losses` covers."""
        entries = np.arange(1, len(self.mean_losses()) + 1)
        return np.array(np.minimum(entries << self.loss_halvings, self.calls))

    def export(self) -> Document:
        """Return all but the path's points."""
        return {
            "steps": self.steps,
            "calls": self.calls,
            "loss_stride": 1 << self.loss_halvings,
            "loss_sums": self._losses_in_use()["total"].copy(),
            "loss_weights": self._losses_in_use()["weight"].copy(),
            "path_stride": 1 << self.path_halvings,
        }

    @classmethod
    def restored(
        cls, saved: Document, paths: Sequence[Any], width: int, capacity: int
    ) -> "History":
        """Return the history that was exported, given the saved points of each output."""
        steps, calls = saved_count(saved, "steps"), saved_count(saved, "calls")
        strides = [saved_count(saved, key) for key in ("loss_stride", "path_stride")]
        require(all(stride.bit_count() == 1 for stride in strides), "a stride is no power of two")
        require(calls // strides[0] < _MOST_POINTS, "there are too many losses")
        losses = np.zeros(_MOST_POINTS, _LOSS)
        for name, key in ("total", "loss_sums"), ("weight", "loss_weights"):
            copied_into(losses[name], saved_floats(saved, key, calls // strides[0] + 1))
        n_points = steps // strides[1] + 1
        require({n_points} == set(map(len, paths)), "path has the wrong length")
        require(n_points <= _MOST_POINTS, "path has too many points")
        widths = np.array(list(map(len, paths[0])))
        require(widths.max() <= width, "path has more weights than there are features")
        path = np.zeros((n_points, len(paths), capacity))
        for output, points in enumerate(paths):
            for index, point in enumerate(points):
                copied_into(path[index, output], checked_floats(point, "path", widths[index]))
        loss_halvings, path_halvings = (stride.bit_length() - 1 for stride in strides)
        counts = np.array([(steps, calls)], _COUNTS)
        return cls(counts, losses, loss_halvings, path, widths, path_halvings, width)


@helper
def has_room_for_call(history: History) -> bool:
    """Tell whether the history can record a call of one step without being resized."""
    counts = history.counts[0]
    has_point = (counts.steps + 1) >> history.path_halvings < len(history.path)
    return bool(has_point and (counts.calls + 1) >> history.loss_halvings < len(history.losses))


@helper
def add_loss(history: History, total: float, weight: float) -> bool:
    """Add to the sums of the present call or, if they would overflow, return False."""
    entry = history.losses[history.counts[0].calls >> history.loss_halvings]
    total, weight = entry.total + total, entry.weight + weight
    if not math.isfinite(total + weight):
        return False
    entry.total, entry.weight = total, weight
    return True


@helper
def add_step(history: History, coef: Floats) -> None:
    """Count the step that led to `coef`, which becomes a point of the path if one is due."""
    steps = history.counts[0].steps = history.counts[0].steps + 1
    point = steps >> history.path_halvings
    if point << history.path_halvings == steps:
        history.path_widths[point] = history.width
        for output in range(len(coef)):
            for slot in range(history.width):
                history.path[point, output, slot] = coef[output, slot]
