"""Finding the optimum of the penalized loss: L-BFGS, which starts from the estimated curvature.

SciPy's L-BFGS takes no such start, and without one it needs hundreds of passes over the rows.
"""

import functools
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from streamscale.arrays import Floats, Ints
from streamscale.errors import DataError
from streamscale.models.linear.head import Head
from streamscale.models.linear.settings import LayerSettings
from streamscale.models.training.curvature import Layout
from streamscale.models.training.objective import Batch, Objective, Point, Read, Source
from streamscale.models.training.prior import Prior, prior_for

# The search ends when the loss is expected to fall by less than a share of itself. Where rows are
# few, passes are cheap, so the share is smaller. The loosest serves when it can get no further.
_TOLERANCE_PER_ROW, _TOLERANCE, _LOOSEST_TOLERANCE = 1e-13, 1e-7, 1e-5
_NEGLIGIBLE = 1e-12  # This share of the baseline loss ends the search for a perfect fit.
_ROUNDING = 1e-14  # Losses that differ by a smaller share cannot be told apart.
_MOST_STEPS, _MOST_TRIALS = 1000, 30
_MOST_PAIRS, _FEWEST_PAIRS, _MOST_WEIGHTS_IN_PAIRS = 30, 4, 1 << 22
_LONG_STEP = 1e-3  # A step that lowers the loss by this share changes the curvature too.
_EPOCHS_OF_SQUARES = 10  # Online learning goes on as it would after so many epochs.


@functools.cache
def _thread_pools() -> Any:
    import scipy.linalg  # noqa: F401 - it brings a BLAS of its own, which must be found too.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def solve(
    head: Head,
    settings: LayerSettings,
    source: Source,
    earlier_weight: float = 0.0,
    on_step: Callable[[], None] = lambda: None,
) -> list[float]:
    """Give the head the best weights, and return the mean loss at each step towards them.

    The rows' targets were registered with the head. `earlier_weight` is as for `prior_for`.
    """
    if not earlier_weight:
        head.weights.intercept[:] = head.origin
    tolerance, losses = min(_TOLERANCE_PER_ROW * source.n_rows, _TOLERANCE), []
    # Our threads share the blocks. With BLAS's on top of them, a pass takes several times as long.
    with _thread_pools().limit(limits=1, user_api="blas"):
        slots, offsets, descent = _search(head, settings, source, earlier_weight)
        for point, gap in descent:
            coef, intercept = point.weights[:, :-1], point.weights[:, -1] + head.origin
            head.coef[:, slots] = coef
            head.weights.intercept[:] = intercept - coef @ offsets
            losses.append(head.loss_factor * point.loss / point.total_weight)
            mean_weight = point.total_weight / source.n_rows
            head.record_step(losses[-1], mean_weight)
            if point.curvature is not None:
                diagonal = point.curvature.diagonal
            on_step()
            if gap <= tolerance:
                break
    if not gap <= _LOOSEST_TOLERANCE:
        raise DataError(
            f"training did not reach the optimum: after {len(losses):,} steps, its "
            f"{head.loss_name} of {losses[-1]:.4g} could still fall; scale the data and remove any "
            "huge outliers, or raise l2 (--l2), since without a penalty there may be no optimum"
        )
    # One epoch would add about the curvature to AdaGrad's sums, which keep online steps small.
    squares = _EPOCHS_OF_SQUARES * mean_weight * diagonal
    head.weights.coef_squares[:, slots] += squares[:, :-1]
    head.weights.intercept_squares[:] += squares[:, -1]
    return losses


def _search(
    head: Head, settings: LayerSettings, source: Source, earlier_weight: float
) -> tuple[Ints, Floats, Iterator[tuple[Point, float]]]:
    """Return the columns' slots, what is subtracted from each column, and the descent."""
    slots, sample = (examples := source.sample()).slots, Batch.of(examples)
    prior = _prior(head, settings, source, slots, earlier_weight)
    # A column far from 0 is nearly the bias's twin. A free bias can take over its mean.
    offsets = np.zeros(len(slots)) if earlier_weight else sample.offsets()
    sample = sample.less(offsets)
    layout, squares = Layout.of(sample.values, head.n_outputs), sample.modest_squares()
    objective = Objective(head, prior, layout, squares, [lambda: sample], len(sample.targets) or 1)
    start = prior.center
    if len(reads := list(source.in_order())) > 1:
        start = _optimum_of_sample(objective, source.n_rows)
        batches = [functools.partial(_batch, read, offsets) for read in reads]
        objective = objective._replace(batches=batches, n_rows=source.n_rows)
    return slots, offsets, _descent(objective, objective.at(start, with_curvature=True))


def _prior(
    head: Head, settings: LayerSettings, source: Source, slots: Ints, earlier_weight: float
) -> Prior:
    """Return the prior of the rows' columns, with a bias that is relative to the head's origin."""
    whole, columns = prior_for(head, settings, earlier_weight), np.append(slots, -1)
    center, precision = (matrix[: head.n_outputs].take(columns, axis=1) for matrix in whole)
    center[:, -1] -= head.origin
    if l2 := settings.optimizer.l2:  # As in SGD, it counts for each row that has the feature.
        batches = (Batch.of(read()) for read in source.in_order())
        pull = l2 * sum(one.weights @ (one.values != 0) for one in batches)
        precision[:, :-1] += pull
        center[:, :-1] *= 1 - pull / np.where(pull, precision[:, :-1], 1.0)  # It is towards 0.
    return Prior(center, precision)


def _batch(read: Read, offsets: Floats) -> Batch:
    return Batch.of(read()).less(offsets)


def _optimum_of_sample(objective: Objective, n_rows: int) -> Floats:
    """Return a start that saves most passes. A sample may lack a label, so no weight is free."""
    center, precision = objective.prior
    prior = Prior(center, np.maximum(precision * objective.n_rows / n_rows, 1.0))
    objective = objective._replace(prior=prior)
    for point, gap in _descent(objective, objective.at(center, with_curvature=True)):
        if gap <= _LOOSEST_TOLERANCE:
            return point.weights
    return center


def _descent(objective: Objective, point: Point) -> Iterator[tuple[Point, float]]:
    """Yield ever better points, each with the share by which the loss is expected to fall yet."""
    negligible = _NEGLIGIBLE * objective.head.baseline_loss() * point.total_weight
    pairs = _Pairs(point.weights.size)
    # Raising all scores of a softmax alike changes nothing, so under equal priors no step does.
    is_even = all((matrix == matrix[0]).all() for matrix in objective.prior)
    for _ in range(_MOST_STEPS):
        if point.curvature is not None:
            divided = point.curvature.inverse(objective.prior.precision)
        direction = -pairs.divided(point.gradient, divided)
        if is_even and len(direction) > 1:
            direction -= direction.mean(axis=0)
        slope = float(np.vdot(point.gradient, direction))
        gap = 0.0 if -slope / 2 <= negligible else -slope / 2 / point.value
        doubt = _fall_without_outliers(objective, point)
        # A huge value is to blame if the ordinary ones promise a hundred times the step's fall.
        if is_misled := doubt > max(negligible, _LOOSEST_TOLERANCE * point.value, -slope * 100):
            gap = doubt / point.value
        yield point, gap
        better = _line_search(objective, point, direction, slope, is_misled or gap > _LONG_STEP)
        if better is None:
            return
        pairs.add(point, better)
        if is_misled or (better.curvature is not None and objective.layout.is_whole):
            pairs.clear()  # The new curvature is better than anything that they could add.
        point = better


class _Pairs:
    """What L-BFGS remembers: its latest steps, each with the change it made to the gradient."""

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


def _fall_without_outliers(objective: Objective, point: Point) -> float:
    """Return how far a single weight would lower the loss if no value were huge.

    One huge value gives its weight a curvature that makes any slope look harmless, though that
    curvature vanishes once the value's row is predicted well. So the slope must be small too.
    """
    curvature = objective.prior.precision + point.total_weight * objective.modest_squares
    return float((point.gradient**2 / curvature).max()) / 2


def _line_search(
    objective: Objective, point: Point, direction: Floats, slope: float, with_curvature: bool
) -> Point | None:
    """Return a point in this direction that is better, or None if rounding hides it."""
    length = 1.0
    for _ in range(_MOST_TRIALS):
        trial = objective.at(point.weights + length * direction, with_curvature=with_curvature)
        if (rise := trial.value - point.value) < 1e-4 * length * slope:
            return trial
        if -length * slope < _ROUNDING * point.value:  # Only the gradient can still tell.
            before, after = (_fall_without_outliers(objective, one) for one in (point, trial))
            return trial if rise < _ROUNDING * point.value and after < before else None
        # Go to the bottom of the parabola through both points, but shrink at most a hundredfold.
        bottom = -slope * length / (2 * (rise - length * slope))
        length *= bottom if bottom > 0.01 else 0.01
    return None
