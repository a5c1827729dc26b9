"""The one SGD loop serves losses that the package does not have, with any number of outputs."""

import math
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, special

from streamscale.inputs.dispatch import as_chunk
from streamscale.models.linear import Batch, LinearModel
from streamscale.models.losses import RowLoss
from streamscale.models.sgd import Optimizer
from streamscale.schema import EVERY_COLUMN

pytestmark = pytest.mark.slow  # A loss from outside the package is compiled in every run.


class Squared(NamedTuple):
    def gradient(self, scores, target, weight, errors):
        errors[0] = weight * (scores[0] - target)
        return RowLoss((scores[0] - target) ** 2 / 2, 1.0)


class Softmax(NamedTuple):
    def gradient(self, scores, target, weight, errors):
        total = 0.0
        for score in scores:
            total += math.exp(score)
        for output in range(len(scores)):
            errors[output] = weight * (math.exp(scores[output]) / total - (output == target))
        return RowLoss(0.0, math.exp(scores[int(target)]) / total)


class Model(LinearModel):
    def export(self):
        return {}


def squared(z, y):
    return (z[0] - y) ** 2 / 2, z - y


def softmax(z, y):
    return -special.log_softmax(z)[int(y)], special.softmax(z) - np.eye(len(z))[int(y)]


@pytest.mark.parametrize(
    ("loss", "outputs", "reference", "container"),
    [
        (Squared(), 1, squared, np.asarray),
        (Softmax(), 3, softmax, np.asarray),
        (Softmax(), 3, softmax, sparse.csr_array),
    ],
    ids=["squared", "softmax", "sparse softmax"],
)
def test_training_equals_a_plain_loop(loss, outputs, reference, container):
    random = np.random.default_rng(0)
    X = random.normal(size=(60, 11)) * (random.random((60, 11)) < 0.6)
    y, weights = random.integers(3, size=60).astype(float), np.resize([1, 1, 0.5, 0, 2], 60)
    block, model = as_chunk(container(X)).select(EVERY_COLUMN), Model(outputs)
    model.add_features(match := model.features.match(block, "model"), [0.0] * outputs)
    model.train(Batch(block, match.slots, y, weights, 0, 60), loss, Optimizer(0.1, 0.0, True))

    theta, squares, losses = np.zeros((outputs, 12)), np.ones((outputs, 12)), []
    with_bias = np.column_stack([X, np.ones(60)])
    for x, target, weight in zip(with_bias, y, weights, strict=True):
        value, errors = reference(theta @ x, target)
        gradient = weight * np.outer(errors, x)
        squares += gradient**2
        theta -= 0.1 * gradient / np.sqrt(squares)
        losses.append(value)
    assert_allclose(model.coef, theta[:, :-1], rtol=1e-10)
    assert_allclose(model.scores(block, match.slots), with_bias @ theta.T, rtol=1e-10)
    assert_allclose(model.history.mean_losses(), [np.average(losses, weights=weights)], rtol=1e-10)
