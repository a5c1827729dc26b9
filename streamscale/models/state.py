"""What a layer has learned, and how chunks and rows change it."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streamscale.arrays import Floats, Ints, read_only
from streamscale.errors import INFINITE, CellError
from streamscale.inputs.block import Block
from streamscale.inputs.features import Features, Match
from streamscale.models import sgd
from streamscale.models.history import Losses, WeightPath
from streamscale.models.labels import Labels
from streamscale.native.simd import LANES
from streamscale.storage import Document, checked_floats, require, saved_count, saved_floats

_BATCH_VALUES = 1 << 16


class Lesson(NamedTuple):
    """A chunk that is ready to be learned."""

    block: Block
    slots: Ints
    positive: NDArray[np.bool_]
    weights: Floats | None


class LayerState:
    def __init__(self) -> None:
        self.features, self.labels = Features(), Labels()
        self.params = np.empty((2, 0))
        self.totals = np.array([0.0, 1.0, 0.0, 0.0])
        self.steps = 0
        self.path, self.losses = WeightPath(), Losses()

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin.features = self.features.copy()
        twin.params, twin.totals = self.params.copy(), self.totals.copy()
        twin.path = replace(self.path, points=list(self.path.points))
        sums, weights = list(self.losses.sums), list(self.losses.weights)
        twin.losses = replace(self.losses, sums=sums, weights=weights)
        return twin

    def weights(self) -> Floats:
        return self.params[0, : self.features.width].copy()

    def reserve(self, width: int, initial: float) -> None:
        """Give the slots up to `width` their first weights. `features.adopt` puts them in use."""
        known = self.features.width
        if width > self.params.shape[1]:
            params = _blank_params(max(width, 2 * known))
            params[:, :known] = self.params[:, :known]
            self.params = params
        self.params[0, known:width], self.params[1, known:width] = initial, 1.0

    def admit(self, match: Match, initial: float) -> None:
        self.reserve(match.width, initial)
        self.features.adopt(match)
        if not self.path.points:
            self.path.points.append(self.weights())

    def relabel(self, labels: Labels) -> None:
        """Take on new labels, negating what was learned if the first label changed sides."""
        if labels.swapped and not self.labels.swapped:
            self.params[0] = 0.0 - self.params[0]
            self.totals[sgd.BIAS] = 0.0 - self.totals[sgd.BIAS]
            self.path.points = [0.0 - point for point in self.path.points]
        self.labels = labels

    def train(self, lesson: Lesson, rule: Floats, order: Ints | None = None) -> None:
        """Learn the rows in `order`, or all in turn. After an error the state is unusable."""
        block, slots, positive, weights = lesson
        whole = order is not None or block.sparse is not None
        for start, stop in [(0, block.n_rows)] if whole else batches(block):
            visits, part = order, None if weights is None else weights[start:stop]
            if part is not None:
                visits = np.flatnonzero(part) if order is None else order[part[order] > 0]
            elif order is None and block.sparse is not None:
                visits = np.arange(stop - start)
            count = stop - start if visits is None else len(visits)
            path = self.path.blank(self.steps, count, self.features.width)
            rest: tuple[Any, ...] = (
                *(visits, read_only(positive[start:stop]), part, rule, self.params, self.totals),
                *(self.steps, self.path.stride, path),
            )
            if block.sparse is None:
                rows, row_slots = dense_rows(block, slots, start, stop)
                row = sgd.train_dense(rows, row_slots, *rest)
            else:
                row = sgd.train_sparse(*_csr(block), *rest)
            if row >= 0:
                raise _refusal_in(block, start + row, _STEP_OVERFLOWS)
            self.steps += count
        self.path.settle()

    def end_row(self) -> None:
        """Count a learning call of one step."""
        self.steps = steps = self.steps + 1
        if not steps % self.path.stride:
            self.path.points.append(self.weights())
            self.path.make_room(steps, self.features.width)
        losses = self.losses
        if (losses.calls + 1) % losses.stride:
            losses.calls += 1  # What `end_call` mostly comes to, without the cost of calling it.
        else:
            self.end_call()

    def end_call(self) -> None:
        """Close an epoch or a learning call. Its loss may share an entry with its neighbours'."""
        losses = self.losses
        losses.calls += 1
        if not losses.calls % losses.stride:
            totals = self.totals
            losses.append(totals.item(sgd.LOSS), totals.item(sgd.LOSS_WEIGHT))
            totals[sgd.LOSS] = totals[sgd.LOSS_WEIGHT] = 0.0

    def mean_losses(self) -> list[float]:
        sums = [*self.losses.sums, float(self.totals[sgd.LOSS])]
        weights = [*self.losses.weights, float(self.totals[sgd.LOSS_WEIGHT])]
        return [loss / weight for loss, weight in zip(sums, weights, strict=True) if weight]

    def margins(self, block: Block, slots: Ints) -> Floats:
        z = np.empty(block.n_rows)
        if block.sparse is not None:
            sgd.margins_sparse(*_csr(block), self.params, self.totals, z)
        else:
            for start, stop in batches(block):
                rows = dense_rows(block, slots, start, stop)
                sgd.margins_dense(*rows, self.params, self.totals, z[start:stop])
        for row in np.flatnonzero(~np.isfinite(z)).tolist():
            if np.isnan(z[row]) or np.isinf(block.row_major(row, row + 1)).any():
                raise _refusal_in(block, row, _MARGIN_OVERFLOWS)
        return z

    def export(self) -> Document:
        return self.features.export() | {
            "labels": list(self.labels.seen),
            "w": self.weights(),
            "w_squares": self.params[1, : self.features.width].copy(),
            "b": float(self.totals[sgd.BIAS]),
            "b_squares": float(self.totals[sgd.BIAS_SQUARES]),
            "steps": self.steps,
            "calls": self.losses.calls,
            "loss_stride": self.losses.stride,
            "loss_sums": [*self.losses.sums, float(self.totals[sgd.LOSS])],
            "loss_weights": [*self.losses.weights, float(self.totals[sgd.LOSS_WEIGHT])],
            "path_stride": self.path.stride,
            "path": list(self.path.points),
        }

    def restore(self, saved: Document) -> None:
        self.features.restore(saved)
        width = self.features.width
        self.labels = Labels().declaring(np.fromiter(saved["labels"], dtype=object))
        require(self.labels.seen, "it has no labels")
        self.params = _blank_params(width)
        self.params[:, :width] = [saved_floats(saved, key, width) for key in ("w", "w_squares")]
        self.steps, calls = saved_count(saved, "steps"), saved_count(saved, "calls")
        strides = [saved_count(saved, key) for key in ("path_stride", "loss_stride")]
        require(all(stride.bit_count() == 1 for stride in strides), "a stride is no power of two")
        *sums, loss = saved_floats(saved, "loss_sums", calls // strides[1] + 1).tolist()
        *weights, weight = saved_floats(saved, "loss_weights", len(sums) + 1).tolist()
        self.totals = checked_floats([saved["b"], saved["b_squares"], loss, weight], "b", 4)
        squares = self.params[1].min(initial=self.totals[sgd.BIAS_SQUARES])
        require(squares >= 1, "an accumulator is below 1")
        points = [checked_floats(point, "path", None) for point in saved["path"]]
        require(len(points) == self.steps // strides[0] + 1, "path has the wrong length")
        require(max(map(len, points)) <= width, "path has more weights than there are features")
        self.path = WeightPath(points, strides[0])
        self.losses = Losses(sums, weights, strides[1], calls)


def _blank_params(width: int) -> Floats:
    return np.array([[0.0], [1.0]]).repeat(width + -width % LANES, axis=1)


def batches(block: Block) -> Iterator[tuple[int, int]]:
    """Yield row ranges small enough to be made row-major inside the cache."""
    panels = block.panels
    ready = len(panels) == 1 and len(panels[0]) == 1 and panels[0].dtype == np.float64
    size = max(block.n_rows if ready else _BATCH_VALUES // max(block.width, 1), 64)
    for start in range(0, block.n_rows, size):
        yield start, min(start + size, block.n_rows)


def dense_rows(block: Block, slots: Ints, start: int, stop: int) -> tuple[Floats, Ints]:
    """Return some rows with their columns in the order of the slots, and the slots in order."""
    order = None if (slots[1:] > slots[:-1]).all() else np.argsort(slots)
    return block.row_major(start, stop, order), slots if order is None else slots[order]


def _csr(block: Block) -> tuple[Any, Any, Any]:
    matrix = block.sparse
    return matrix.indptr, matrix.indices, matrix.data.astype(np.float64, copy=False)


_STEP_OVERFLOWS = (
    "learning {:.6g} would take a weight past float64; scale the data or lower learning_rate"
)
_MARGIN_OVERFLOWS = "{:.6g} takes w.x past float64 in both directions; scale the data"


def _refusal_in(block: Block, row: int, problem: str) -> CellError:
    return block.named(refusal(block.row_major(row, row + 1)[0], row, problem))


def refusal(values: Floats, row: int | None, problem: str = _STEP_OVERFLOWS) -> CellError:
    """Return the error for a row that was refused, blaming its largest value."""
    if not len(values):
        return CellError(problem.format(0), None, row)
    position = int(np.argmax(np.where(np.isnan(values), 0.0, np.abs(values))))
    value = values[position]
    return CellError(INFINITE if np.isinf(value) else problem.format(value), position, row)


def margin_refusal(values: Floats) -> CellError:
    return refusal(values, None, _MARGIN_OVERFLOWS)
