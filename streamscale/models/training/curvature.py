"""An estimate of the loss's second derivatives, which turns a gradient into about a Newton step.

Between a limited number of features it has the whole matrix, so collinear columns cost no passes.
Of the others, such as rare categories, it has only the diagonal.
"""

from collections.abc import Callable
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from streamscale.arrays import Floats, Ints
from streamscale.models.linear.losses import Variances

_MOST_ENTRIES = 1 << 21  # In the matrices of all outputs together.
_MOST_COUPLED_OUTPUTS = 32
_ROWS_TO_SAMPLE = 1 << 15
_DENSE_SHARE = 0.1  # With more of its values stored, a sparse matrix multiplies faster as dense.
_NO_CURVATURE = 1e-290  # Smaller numbers are about to lose their digits.
_JITTER = 1e-11  # This share of the diagonal keeps a matrix of equal columns invertible.


class Layout(NamedTuple):
    """Which second derivatives are kept, beside the diagonal."""

    shape: tuple[int, int]  # That of the weights, with the bias last.
    features: Ints  # Those whose pairs are kept. The bias always joins them.
    group: int  # So many outputs share one matrix: all, or else one.

    @classmethod
    def of(cls, values: Any, outputs: int) -> "Layout":
        """Choose by the `values` of a sample of the rows."""
        width, room = values.shape[1], int((_MOST_ENTRIES / outputs) ** 0.5)
        if width <= room:
            features = np.arange(width)
        elif isinstance(values, np.ndarray):
            features = np.arange(0)  # A matrix of only some dense columns slows the others down.
        else:
            counts = np.bincount(values.indices[values.data != 0], minlength=width)
            features = np.sort(np.argsort(-counts, kind="stable")[: room // 2])
        size = outputs * (len(features) + 1)
        is_coupled = outputs <= _MOST_COUPLED_OUTPUTS and size**2 <= _MOST_ENTRIES
        return cls((outputs, width + 1), features, outputs if is_coupled else 1)

    @property
    def is_whole(self) -> bool:
        return (self.group, len(self.features) + 1) == self.shape


class Curvature:
    def __init__(self, layout: Layout) -> None:
        self.layout, self.diagonal = layout, np.zeros(layout.shape)
        group, size = layout.group, len(layout.features) + 1
        self.matrices = np.zeros((layout.shape[0] // group, group, size, group, size))

    def merge(self, other: "Curvature") -> None:
        self.diagonal += other.diagonal
        self.matrices += other.matrices

    def add(self, values: Any, weights: Floats, variances: Variances, share: float) -> None:
        """Count some rows, which are this `share` of all."""
        weighted = variances.own * weights
        squares = values * values if isinstance(values, np.ndarray) else values.power(2)
        self.diagonal[:, :-1] += weighted @ squares
        self.diagonal[:, -1] += weighted.sum(axis=1)
        rows, factors = _sampled(weighted.sum(axis=0), share * _ROWS_TO_SAMPLE)
        products = _products_of(values[rows][:, self.layout.features])
        weights, group = weights[rows] * factors, self.layout.group
        for output, variance in enumerate(variances.own[:, rows]):
            place = output % group
            self.matrices[output // group, place, :, place] += products(weights * variance)
        if group > 1:
            p = variances.probabilities[:, rows]
            for one, other in combinations(range(group), 2):
                between = products(weights * p[one] * p[other])
                self.matrices[0, one, :, other] -= between
                self.matrices[0, other, :, one] -= between

    def inverse(self, precision: Floats) -> Callable[[Floats], Floats]:
        """Return the function that divides a gradient by this curvature and a prior's."""
        from scipy import linalg

        columns, (count, group, size, *_) = np.append(self.layout.features, -1), self.matrices.shape
        diagonal = self.diagonal + precision
        diagonal[diagonal < _NO_CURVATURE] = 1.0  # Nothing depends on such a weight.
        factors = []
        for matrix, penalty, whole in zip(
            self.matrices.reshape(count, group * size, -1).copy(),
            precision[:, columns].reshape(count, -1),
            diagonal[:, columns].reshape(count, -1),
            strict=True,
        ):
            # The sample may have missed the few rows that give a feature most of its curvature.
            sampled = np.maximum(matrix.diagonal() + penalty, whole / 2)
            np.fill_diagonal(matrix, sampled * (1 + _JITTER))
            factors.append(linalg.cho_factor(matrix.T, overwrite_a=True, check_finite=False))

        def divided(gradient: Floats) -> Floats:
            step, parts = gradient / diagonal, gradient[:, columns].reshape(count, -1)
            solved = [
                linalg.cho_solve(factor, part, check_finite=False)
                for factor, part in zip(factors, parts, strict=True)
            ]
            step[:, columns] = np.reshape(solved, (-1, size))
            return step

        return divided


def _sampled(importance: Floats, count: float) -> tuple[Ints, Floats]:
    """Return about `count` rows, drawn evenly by their importance, and how many each stands for."""
    if count >= len(importance) or importance.sum() < _NO_CURVATURE:
        return np.arange(len(importance)), np.ones(len(importance))
    stride = importance.sum() / np.ceil(count)
    hits = np.diff(np.floor(importance.cumsum() / stride + 0.5), prepend=0)
    rows = np.flatnonzero(hits > 0)
    return rows, hits[rows] * stride / importance[rows]


def _products_of(values: Any) -> Callable[[Floats], Floats]:
    """Return a function that sums the outer products of the rows, each with a 1 for the bias at its
    end, given the rows' weights."""
    n_rows, width = values.shape
    if not isinstance(values, np.ndarray) and values.nnz >= _DENSE_SHARE * n_rows * width:
        values = values.toarray()

    def products(weights: Floats) -> Floats:
        sums, roots = np.empty((width + 1, width + 1)), np.sqrt(weights)[:, None]
        if isinstance(values, np.ndarray):
            scaled = values * roots
            sums[:-1, :-1] = scaled.T @ scaled
        else:
            scaled = values.multiply(roots).tocsr()
            sums[:-1, :-1] = (scaled.T @ scaled).toarray()
        sums[-1] = sums[:, -1] = np.append(weights @ values, weights.sum())
        return sums

    return products
