"""Every scaler under test. A new one needs one entry in `KINDS` to come under the contract."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import pytest

import streamscale as ss
from tests.exact import columns_of


@dataclass(frozen=True)
class Kind:
    make: Callable
    formula: Callable | None  # From a value and an exact `Column` to the result.
    takes_weights: bool = True  # If not, it takes only whole counts of rows.
    sparse: bool = False
    is_affine: bool = True
    centre: Callable = lambda column: column.mean  # What `impute` fills in.

    def __repr__(self):
        return repr(self.make())

    @property
    def forgetting(self):
        settings = self.make().get_params()
        return {key: settings[key] for key in ("halflife", "window_size") if settings.get(key)}

    @property
    def forgets(self):
        return bool(self.forgetting)

    @property
    def has_formula(self):
        return self.formula is not None

    @property
    def mergeable(self):
        return not self.forgets

    def columns(self, learned, weights=None):
        """Return an exact `Column` for each feature, of what is remembered of the rows."""
        return columns_of(learned, weights, **self.forgetting)

    def allowed(self, weights):
        """Return the nearest weights that this kind takes."""
        return np.asarray(weights) if self.takes_weights else np.ceil(weights).clip(max=1_000_000)

    def expected(self, learned, rows, weights=None):
        """Return what `rows` scale to after learning the rows `learned`."""
        if not self.has_formula:  # Its own tests compare such a fit of all rows with a peer's.
            return self.make().fit(learned, sample_weight=weights).transform(rows)
        columns = self.columns(learned, weights)
        return np.array(
            [
                [
                    x if math.isnan(x) else float(self.formula(Fraction(x), column))
                    for x, column in zip(row, columns, strict=True)
                ]
                for row in np.asarray(rows, dtype=float).tolist()
            ]
        )


def _range(column):
    return (column.max - column.min) or 1


def _standard(x, column):
    return (x - column.mean) / (column.std or 1)


def _robust(x, column):
    low, median, high = column.quartiles
    return (x - median) / ((high - low) or 1)


def _rank(x, column):
    if x <= column.min or x >= column.max:
        return int(x > column.min)
    below = sum(weight for value, weight in column.present if value < x)
    if tied := sum(weight for value, weight in column.present if value == x):
        return (below + (tied - 1) / 2) / (column.weight - 1)
    low = max(value for value in column.values if value < x)
    high = min(value for value in column.values if value > x)
    return (below - 1 + (x - low) / (high - low)) / (column.weight - 1)


def _median(column):
    return column.quartiles[1]


KINDS = [
    Kind(ss.StandardScaler, _standard),
    Kind(
        functools.partial(ss.StandardScaler, with_mean=False),
        lambda x, c: x / (c.std or 1),
        sparse=True,
    ),
    Kind(ss.MinMaxScaler, lambda x, c: (x - c.min) / _range(c)),
    Kind(
        functools.partial(ss.MinMaxScaler, feature_range=(-1, 3)),
        lambda x, c: (x - c.min) / _range(c) * 4 - 1,
    ),
    Kind(ss.MeanNormalizer, lambda x, c: (x - c.mean) / _range(c)),
    Kind(ss.MaxAbsScaler, lambda x, c: x / (max(c.max, -c.min) or 1), sparse=True),
    Kind(ss.RobustScaler, _robust, takes_weights=False, centre=_median),
    Kind(ss.QuantileTransformer, _rank, takes_weights=False, is_affine=False, centre=_median),
    Kind(ss.PowerTransformer, None, takes_weights=False, is_affine=False),
    Kind(functools.partial(ss.StandardScaler, halflife=4.5), _standard),
    Kind(functools.partial(ss.StandardScaler, window_size=7), _standard),
    Kind(functools.partial(ss.MinMaxScaler, window_size=30), lambda x, c: (x - c.min) / _range(c)),
]


def kinds(**traits):
    return [kind for kind in KINDS if all(getattr(kind, key) == traits[key] for key in traits)]


def for_kinds(**traits):
    """Run a test for each kind of scaler that has these traits."""
    return pytest.mark.parametrize("kind", kinds(**traits), ids=repr)
