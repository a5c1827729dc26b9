"""The kinds of model, data to train them on, and logistic regression as a plain NumPy loop."""

from typing import Any, NamedTuple

import numpy as np
import pytest

import streamscale as ss

for_models = pytest.mark.parametrize("make", [ss.SingleLayer, ss.ScaledClassifier])


class Kind(NamedTuple):
    """`make` takes the settings of the whole model, and `targets` turns scores into its `y`."""

    name: str
    make: Any
    targets: Any

    def problem(self, rows=120, width=3):
        X, y = problem(rows, width)
        return X, self.targets(X[:, 0] + y)


def _two(scores):
    return np.where(scores > 1, "spam", "ham")


def _four(scores):
    return np.array(["d", "a", "c", "b"])[np.digitize(scores, [0, 1, 2])]


def _prices(scores):
    return 5e6 + 2e5 * scores


def _scaled_softmax(**settings):
    return ss.ScaledClassifier(layer=ss.SoftmaxRegression(), **settings)


KINDS = [
    Kind("SingleLayer", ss.SingleLayer, _two),
    Kind("SoftmaxRegression", ss.SoftmaxRegression, _four),
    Kind("LinearRegression", ss.LinearRegression, _prices),
    Kind("ScaledClassifier", ss.ScaledClassifier, _two),
    Kind("scaled softmax", _scaled_softmax, _four),
    Kind("ScaledRegressor", ss.ScaledRegressor, _prices),
]
for_every_model = pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.name)


def problem(rows=120, width=5, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, width)) * np.resize([1, 2, 0.5], width) + 0.3
    return X, (X @ np.resize([1, -1], width) + random.normal(size=rows) > 0).astype(int)


def as_rows(X):
    return [dict(enumerate(row)) for row in X.tolist()]


def assert_same_weights(model, other):
    assert np.append(model.w, model.b).tolist() == np.append(other.w, other.b).tolist()


def log_loss(a, y):
    a = np.clip(a, 1e-10, 1 - 1e-10)
    return -np.log(a if y else 1 - a)


class PlainLayer:
    def __init__(self, width, learning_rate=0.3, optimizer="adagrad", l2=0.0, init="zeros"):
        self.rate, self.adagrad, self.l2 = learning_rate, optimizer == "adagrad", l2
        self.theta = np.append(np.full(width, float(init == "ones")), 0.0)  # The last is the bias.
        self.squares = np.ones(width + 1)

    def probability(self, x):
        z = self.theta @ np.append(np.nan_to_num(x), 1.0)
        return 1 / (1 + np.exp(-np.clip(z, -500, 500)))

    def step(self, x, y, weight=1.0):
        """Learn one row, and return the loss that it had before."""
        a, x = self.probability(x), np.nan_to_num(x)
        penalty = self.l2 * self.theta * np.append(x != 0, False)
        gradient = weight * ((a - y) * np.append(x, 1.0) + penalty)
        if self.adagrad:
            self.squares += gradient**2
        self.theta -= self.rate * gradient / np.sqrt(self.squares)
        return log_loss(a, y)

    def epochs(self, X, y, count, seed=42):
        """Return the mean loss of each epoch."""
        random = np.random.RandomState(seed)
        orders = [random.permutation(len(X)) for _ in range(count)]
        return [np.mean([self.step(X[i], y[i]) for i in order]) for order in orders]

    def assert_equals(self, model):
        np.testing.assert_allclose([*model.w, model.b], self.theta, rtol=1e-10, atol=1e-12)
