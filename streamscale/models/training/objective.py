"""The penalized loss of all rows and its derivatives, from one pass that holds a few blocks."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from typing import Any, NamedTuple, Protocol

import numpy as np

from streamscale import threads
from streamscale.arrays import Floats
from streamscale.errors import DataError
from streamscale.models.linear.examples import Examples, error_in_row
from streamscale.models.linear.head import Head
from streamscale.models.linear.losses import Variances
from streamscale.models.training.curvature import Curvature, Layout
from streamscale.models.training.prior import Prior

_MOST_SCORES = 1 << 18  # At a time, so that many classes take little memory.
_LARGEST_VALUE, _LARGEST_WEIGHT = 1e140, 1e100  # Sums of squared values must stay within float64.
_SMALLEST_VARIANCE = 1e-14  # A row that is wrong with certainty would allow an endless step.
_EXPONENTS = 1 << 12  # A float has fewer.

Read = Callable[[], Examples]  # It can be called on any thread.


class Source(Protocol):
    """Training rows, in blocks of a few megabytes."""

    @property
    def n_rows(self) -> int: ...

    def sample(self) -> Examples:
        """Return one block that is drawn evenly from all rows."""

    def in_order(self) -> Iterable[Read]:
        """Return every row once."""


class Batch(NamedTuple):
    """Rows in the form for matrix products: none weighs 0, and a missing value is 0."""

    values: Any  # A dense or a CSR matrix.
    targets: Floats
    weights: Floats

    @classmethod
    def of(cls, examples: Examples) -> "Batch":
        block, first, last = examples.block, examples.first, examples.last
        targets, weights = examples.outcomes(first, last)
        if block.sparse is None:
            values: Any = block.row_major(first, last)
        else:
            is_whole = last - first == block.n_rows
            values = block.sparse if is_whole else block.sparse[first:last]
            values = values.astype(np.float64, copy=False)
        if (largest := weights.max(initial=0)) > _LARGEST_WEIGHT:
            raise DataError(f"the sample weight {largest:.6g} is too large; use a larger unit")
        if not weights.all():
            values, targets, weights = (each[weights > 0] for each in (values, targets, weights))
        stored = values if block.sparse is None else values.data
        with np.errstate(over="ignore"):
            is_plain = np.einsum("i,i", stored.ravel(), stored.ravel()) < _LARGEST_VALUE**2
        if not is_plain:
            if (np.abs(stored) > _LARGEST_VALUE).any():
                _refuse_large_values(examples)
            stored = np.where(np.isnan(stored), 0.0, stored)
            if block.sparse is None:
                values = stored
            else:
                values = type(values)((stored, values.indices, values.indptr), values.shape)
        return cls(values, targets, weights)

    def offsets(self) -> Floats:
        """Return the mean of each column that lies far from 0, and 0 for the others."""
        values, count = self.values, len(self.targets) or 1
        is_dense = isinstance(values, np.ndarray)
        shares = np.full(len(self.targets), 1 / count)
        means, squares = shares @ values, shares @ (values**2 if is_dense else values.power(2))
        return np.where(means**2 > squares / 2, means, 0.0)

    def modest_squares(self) -> Floats:
        """Return the mean square that each column, and then the bias, would have without outliers:
        if all its values but 0 were as small as a tenth of them are, to a power of two."""
        from scipy import sparse

        stored = sparse.csr_matrix(self.values)
        # Centering a value that is the column's mean leaves only rounding, which is as good as 0.
        is_used, width = abs(stored.data) > 1e-13, stored.shape[1]
        columns, exponents = stored.indices[is_used], np.frexp(stored.data[is_used])[1]
        counts = np.bincount(columns, minlength=width + 1)
        by_size = np.sort(columns.astype(np.int64) * _EXPONENTS + exponents + _EXPONENTS // 2)
        tenths = by_size[(counts.cumsum() - counts + counts // 10)[counts > 0]]
        squares = np.ones(width + 1)
        squares[counts > 0] = np.ldexp(1.0, 2 * (tenths % _EXPONENTS - _EXPONENTS // 2))
        counts[-1] = len(self.targets)
        return squares * (counts + 1) / (len(self.targets) + 1)

    def less(self, offsets: Floats) -> "Batch":
        """Subtract offsets. A sparse column that has one is mostly stored, so it grows little."""
        if not offsets.any():
            return self
        if isinstance(self.values, np.ndarray):
            return self._replace(values=self.values - offsets)
        csr = type(self.values)
        repeated = csr(np.ones((len(self.targets), 1))) @ csr(offsets[None])
        return self._replace(values=self.values - repeated)

    def parts(self, size: int) -> Iterator["Batch"]:
        if len(self.targets) <= size:
            yield self  # Slicing would copy a sparse matrix.
            return
        for start in range(0, len(self.targets), size):
            yield Batch(*(each[start : start + size] for each in self))


def _refuse_large_values(examples: Examples) -> None:
    for start, stop in examples.block.batches(examples.first, examples.last):
        is_large = (np.abs(examples.block.row_major(start, stop)) > _LARGEST_VALUE).any(axis=1)
        if len(rows := np.flatnonzero(is_large * examples.outcomes(start, stop)[1])):
            effect = "is too large to train on; scale the data"
            raise error_in_row(examples.block, start + int(rows[0]), effect)


class Point(NamedTuple):
    """What a pass finds at some weights. The matrices have the shape of the prior's."""

    weights: Floats
    value: float  # The sum of the rows' losses, and the penalty.
    gradient: Floats
    loss: float  # The same without the penalty.
    total_weight: float  # That of the rows.
    curvature: Curvature | None


class Objective(NamedTuple):
    head: Head
    prior: Prior
    layout: Layout
    modest_squares: Floats  # Those of a sample of the rows.
    batches: Sequence[Callable[[], Batch]]
    n_rows: int

    def at(self, weights: Floats, *, with_curvature: bool) -> Point:
        """Go through the rows once. The result does not depend on the number of threads."""
        (penalty, gradient), loss, total_weight = self.prior.at(weights), 0.0, 0.0
        curvature = Curvature(self.layout) if with_curvature else None
        work = functools.partial(self._of_batch, weights, with_curvature)
        # A batch makes about three arrays like the weights, so a wide model takes one at a time.
        parts = threads.run_ahead(work, self.batches, 2, lambda read: 3 * weights.nbytes)
        with closing(parts):
            for part in parts:
                gradient += part.gradient
                loss, total_weight = loss + part.loss, total_weight + part.total_weight
                if curvature is not None and part.curvature is not None:
                    curvature.merge(part.curvature)
                del part  # Or it would stay while the next one is made.
        return Point(weights, loss + penalty, gradient, loss, total_weight, curvature)

    # A trial step can be so long that the loss overflows. The solver then takes a shorter one.
    @np.errstate(all="ignore")
    def _of_batch(self, weights: Floats, with_curvature: bool, read: Callable[[], Batch]) -> Point:
        batch, gradient, loss = read(), np.zeros(weights.shape), 0.0
        curvature = Curvature(self.layout) if with_curvature else None
        # Each part costs time for every weight, so a wide model takes more rows at once.
        size = max(_MOST_SCORES // len(weights), weights.shape[1])
        for values, targets, row_weights in batch.parts(size):
            scores = np.ascontiguousarray(weights[:, :-1] @ values.T) + weights[:, -1:]
            losses, errors, variances = self.head.derivatives(scores, targets)
            loss += float((losses * row_weights).sum())
            weighted = errors * row_weights
            gradient[:, :-1] += weighted @ values
            gradient[:, -1] += weighted.sum(axis=1)
            if curvature is not None:
                own, probabilities = variances()
                floored = Variances(own + _SMALLEST_VARIANCE * np.abs(errors), probabilities)
                curvature.add(values, row_weights, floored, len(targets) / self.n_rows)
        return Point(weights, loss, gradient, loss, float(batch.weights.sum()), curvature)
