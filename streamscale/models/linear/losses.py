"""Losses: how far a row's scores are from its target, and which way they should move.

A loss is a named tuple with the methods `gradient` and `metric`, and perhaps others of those below,
which are compiled into the one SGD loop. A model has a score, w.x + b, for each of its outputs.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from streamscale.arrays import Floats, Records
from streamscale.native.compiler import method

SMALLEST_PROBABILITY = 1e-10  # Log loss clips here, so that one row cannot make it infinite.
LARGEST_LOG = 325.0  # Of a prediction. It is above any target's, and squared errors stay finite.


class RowLoss(NamedTuple):
    """A row's loss is `value - log(likelihood)`. The logarithm is slow, so a loss leaves it to the
    SGD loop, where many rows share one. A loss without one gives a likelihood of 1."""

    value: float
    likelihood: float


class Variances(NamedTuple):
    """A loss's second derivatives by the scores, with a row for each output."""

    own: Floats
    probabilities: Floats  # Between two outputs, the derivative is minus the product of these.


class Derivatives(NamedTuple):
    """A loss for many rows at once. Unlike SGD's, it is not clipped, so that it stays smooth."""

    losses: Floats
    errors: Floats  # The derivatives by the scores, with a row for each output.
    variances: Callable[[], Variances]


@method
def outputs(loss: Any, scores: Floats) -> int:
    """Return the number of outputs. A loss that gives a constant gets a faster loop."""
    return len(scores)


@method
def gradient(loss: Any, scores: Floats, target: float, weight: float, errors: Floats) -> RowLoss:
    """Return a row's loss. Set `errors` to its derivative by each score, times the row's weight."""
    raise NotImplementedError


@method
def metric(loss: Any, scores: Floats, target: float) -> float:
    """Return a row's share of the running metric, such as 1 for a right prediction."""
    raise NotImplementedError


@method
def running_loss(loss: Any, scores: Floats, target: float, weight: float, own: float) -> float:
    """Return a row's share of the running loss, given the weighted loss that is minimized."""
    return own


@method
def stage(
    loss: Any, values: Floats, target: float, weight: float, b: Floats, errors: Floats
) -> float:
    """Work out what the loss will know of the target after this row, and return the target's unit.

    `errors` are then in that unit, and the bias `b` has followed the target's mean.
    """
    return 1.0


@method
def commit(loss: Any) -> None:
    """Keep what was staged, now that the step has succeeded."""


@method
def pace(loss: Any) -> float:
    """Return the share of the learning rate that a step takes."""
    return 1.0


class Logistic(NamedTuple):
    """The log loss of two classes, for one output and a target of 0 or 1."""

    tie_is_positive: bool

    def outputs(self, scores: Floats) -> int:
        return 1

    def gradient(self, scores: Floats, target: float, weight: float, errors: Floats) -> RowLoss:
        z, sign = scores[0], 1.0 - 2.0 * target
        decay = math.exp(-abs(z))
        # This is sigmoid(z) - target, written so that swapping the classes exactly negates it.
        errors[0] = sign * weight * (decay if sign * z <= 0.0 else 1.0) / (1.0 + decay)
        p = (1.0 if z >= 0.0 else decay) / (1.0 + decay)
        p = SMALLEST_PROBABILITY if p < SMALLEST_PROBABILITY else p
        p = 1.0 - SMALLEST_PROBABILITY if p > 1.0 - SMALLEST_PROBABILITY else p
        # A branch on the target would be mispredicted for every other row.
        return RowLoss(0.0, (1.0 - target) - sign * p)

    def metric(self, scores: Floats, target: float) -> float:
        is_positive = scores[0] > 0.0 or (self.tie_is_positive and scores[0] == 0.0)
        return 1.0 if is_positive == (target == 1.0) else 0.0


class Softmax(NamedTuple):
    """The log loss of any number of classes, for a target that is the index of an output."""

    smallest: float = SMALLEST_PROBABILITY

    def gradient(self, scores: Floats, target: float, weight: float, errors: Floats) -> RowLoss:
        top, total = scores[0], 0.0
        for score in scores:
            top = score if score > top else top
        for output in range(len(scores)):
            errors[output] = math.exp(scores[output] - top)
            total += errors[output]
        p, factor = errors[int(target)] / total, weight / total
        for output in range(len(scores)):
            errors[output] *= factor
        errors[int(target)] -= weight
        return RowLoss(0.0, self.smallest if p < self.smallest else p)

    def metric(self, scores: Floats, target: float) -> float:
        best = 0
        for output in range(len(scores)):
            best = output if scores[output] > scores[best] else best
        return 1.0 if best == target else 0.0


# What a regression knows: the target's moments, and the most values that were not 0 in one row.
# With a log target the moments are those of the logarithm, and only then is `plain_mean` kept.
TARGET = np.dtype(
    [(key, float) for key in ("weight", "mean", "variance", "fullest_row", "plain_mean")]
)


class Squared(NamedTuple):
    """The squared error of one output. As is usual, its gradient is that of half of it."""

    known: Records  # Two of TARGET: as it is, and as it will be after the row that is staged.
    learns_target: bool  # In epochs, its moments are known from the start.
    centers: bool
    standardizes: bool  # A constant step needs no unit, since it grows with the error.
    is_log: bool  # If so, the score is to match log1p of the target.

    def outputs(self, scores: Floats) -> int:
        return 1

    def gradient(self, scores: Floats, target: float, weight: float, errors: Floats) -> RowLoss:
        error = scores[0] - (math.log1p(target) if self.is_log else target)
        errors[0] = weight * error
        return RowLoss(error * error, 1.0)

    def metric(self, scores: Floats, target: float) -> float:
        z = scores[0]
        if self.is_log:
            z = math.expm1(LARGEST_LOG if z > LARGEST_LOG else z)
        return float(abs(z - target))

    def running_loss(self, scores: Floats, target: float, weight: float, own: float) -> float:
        return weight * metric(self, scores, target) ** 2 if self.is_log else own

    def stage(
        self, values: Floats, target: float, weight: float, b: Floats, errors: Floats
    ) -> float:
        old, new, count = self.known[0], self.known[1], 0
        if len(values) > old.fullest_row:  # A shorter row cannot be fuller.
            for i in range(len(values)):
                count += abs(values[i]) > 0.0
        new.fullest_row = count if count > old.fullest_row else old.fullest_row
        new.weight, new.mean, new.variance = old.weight, old.mean, old.variance
        new.plain_mean = old.plain_mean
        if self.learns_target:
            share = weight / (old.weight + weight)
            if self.is_log:
                new.plain_mean += share * (target - old.plain_mean)
            delta = (math.log1p(target) if self.is_log else target) - old.mean
            new.weight, new.mean = old.weight + weight, old.mean + share * delta
            new.variance = (1.0 - share) * (old.variance + share * delta * delta)
            if self.centers:
                b[0] += share * delta
                errors[0] += weight * (share * delta)
        unit = math.sqrt(new.variance) if self.standardizes and new.variance > 0.0 else 1.0
        errors[0] *= 1.0 / unit  # The slow division can then start before the error is known.
        return unit

    def commit(self) -> None:
        old, new = self.known[0], self.known[1]
        old.weight, old.mean, old.variance = new.weight, new.mean, new.variance
        old.fullest_row, old.plain_mean = new.fullest_row, new.plain_mean

    def pace(self) -> float:
        # If n features explain a target of variance 1, their weights are about 1 / sqrt(n).
        count = self.known[1].fullest_row
        return 1.0 / math.sqrt(count) if self.standardizes and count > 1.0 else 1.0


def sigmoid(z: Floats) -> Floats:
    with np.errstate(under="ignore"):
        decay = np.exp(-np.abs(z))
        return np.where(z >= 0, 1.0, decay) / (1.0 + decay)
