"""What training expects of the weights before it sees the rows."""

from typing import NamedTuple

import numpy as np

from streamscale.arrays import Floats
from streamscale.models.linear.head import Head
from streamscale.models.linear.settings import LayerSettings


class Prior(NamedTuple):
    """The penalty `precision * (weight - center) ** 2 / 2`, which is added to the sum of the rows'
    losses. Each matrix has a row for each output, and the bias last."""

    center: Floats
    precision: Floats  # With 0, a weight is free.

    def at(self, weights: Floats) -> tuple[float, Floats]:
        """Return the penalty and its gradient."""
        gradient = self.precision * (distance := weights - self.center)
        return float(np.vdot(gradient, distance)) / 2, gradient


def prior_for(head: Head, settings: LayerSettings, earlier_weight: float) -> Prior:
    """The default prior is scikit-learn's: a scaled feature's weight is within about 1 of 0.

    If the head has already learned rows, whose total weight is `earlier_weight`, the prior is
    centered on its current weights, so that new rows do not erase the earlier ones.
    """
    center = np.column_stack([head.coef * bool(earlier_weight), head.weights.intercept])
    precision = np.zeros(center.shape)
    # A softmax of two classes splits one weight into halves, which together have half its penalty.
    precision[:, :-1] = settings.has_prior * (2 if head.n_outputs == 2 else 1)
    if earlier_weight:
        precision += earlier_weight * _curvature_of_a_row(head)
    return Prior(center, precision)


def _curvature_of_a_row(head: Head) -> Floats:
    """Estimate how sharply the loss of an average earlier row rises if one weight moves.

    That is the curvature by the output's score, times the mean square of the feature. AdaGrad's
    sums tell the second, and how the first is shared among the outputs. Only their ratios are
    used, so the target's unit and the size of the rows' weights cancel out.
    """
    weights, width = head.weights, head.features.width
    squares = np.column_stack([weights.coef_squares[:, :width], weights.intercept_squares]) - 1
    if not squares[:, -1].any():
        # Plain SGD keeps no sums, so all features and the outputs that have learned count alike.
        squares[weights.intercept != 0] = 1.0
    return np.asarray(head.curvature() * squares / (squares[:, -1].sum() or 1.0))
