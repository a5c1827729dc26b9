"""What L-BFGS remembers: its latest steps, each paired with the change it made to the gradient."""

from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from streamscale.arrays import Floats
from streamscale.models.training.objective import Point

_MOST_PAIRS, _FEWEST_PAIRS, _MOST_WEIGHTS_IN_PAIRS = 30, 4, 1 << 22


class Pairs:
    def __init__(self, n_weights: int) -> None:
        count = min(max(_MOST_WEIGHTS_IN_PAIRS // n_weights, _FEWEST_PAIRS), _MOST_PAIRS)
        # The pairs only steer the search, so where memory is short they may be rounded.
        self._dtype: Any = np.float64 if count == _MOST_PAIRS else np.float32
        self._pairs: deque[tuple[Floats, Floats, float]] = deque(maxlen=count)

    def clear(self) -> None:
        self._pairs.clear()

    @np.errstate(all="ignore")  # A pair that is too large for its type is left out.
    def add(self, old: Point, new: Point) -> None:
        step = (new.weights - old.weights).astype(self._dtype, copy=False)
        change = (new.gradient - old.gradient).astype(self._dtype, copy=False)
        if 0 < (product := float(np.einsum("ij,ij", step, change, dtype=np.float64))) < np.inf:
            self._pairs.append((step, change, product))

    def divided(self, gradient: Floats, roughly: Callable[[Floats], Floats]) -> Floats:
        """Divide a gradient by the curvature, given a function that does it `roughly`. These are
        the two loops of Nocedal and Wright, algorithm 7.4."""
        result, factors = gradient.copy(), []
        for step, change, product in reversed(self._pairs):
            factors.append(np.vdot(step, result) / product)
            result -= factors[-1] * change
        result = roughly(result)
        if self._pairs:
            _, change, product = self._pairs[-1]
            result *= product / np.vdot(change, roughly(change))
        for step, change, product in self._pairs:
            result += (factors.pop() - np.vdot(change, result) / product) * step
        return result
