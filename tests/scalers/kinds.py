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
    formula: (
        Callable | None
    )  # From a value and an exact `Column` to the result. None if it forgets.
    mergeable: bool = True
    takes_weights: bool = True
    forgets: bool = False
    sparse: bool = False
    centre: Callable = lambda column: column.mean  # What `impute` fills in.

    def __repr__(self):
        return repr(self.make())

    def expected(self, learned, rows, weights=None):
        """Return what `rows` scale to after learning the rows `learned`."""
        columns = columns_of(learned, weights)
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


KINDS = [
    Kind(ss.StandardScaler, lambda x, c: (x - c.mean) / (c.std or 1)),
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
]


def kinds(**traits):
    return [kind for kind in KINDS if all(getattr(kind, key) == traits[key] for key in traits)]


def for_kinds(**traits):
    """Run a test for each kind of scaler that has these traits."""
    return pytest.mark.parametrize("kind", kinds(**traits), ids=repr)
