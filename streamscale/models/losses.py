"""Losses: how far a row's scores are from its target, and which way they should move.

A loss is a named tuple with the methods `gradient`, `metric` and perhaps `outputs`, which are
compiled into the one SGD loop. A model has a score, w.x + b, for each of its outputs.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from streamscale.arrays import Floats
from streamscale.native.compiler import method

SMALLEST_PROBABILITY = 1e-10  # Log loss clips here, so that one row cannot make it infinite.


class RowLoss(NamedTuple):
    """A row's loss is `value - log(likelihood)`. The logarithm is slow, so a loss leaves it to the
    SGD loop, where many rows share one. A loss without one gives a likelihood of 1."""

    value: float
    likelihood: float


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


def sigmoid(z: Floats) -> Floats:
    with np.errstate(under="ignore"):
        decay = np.exp(-np.abs(z))
        return np.where(z >= 0, 1.0, decay) / (1.0 + decay)
