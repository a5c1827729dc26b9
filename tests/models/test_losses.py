"""Each layer's steps follow the gradient of its loss, as plain NumPy and SciPy compute it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse, special

import streamscale as ss


def logistic(z, y):
    return np.logaddexp(0, -z[0] if y else z[0])


def softmax(z, y):
    return -special.log_softmax(z)[y]


def squared(z, y):
    return (z[0] - y) ** 2 / 2


def parameters(layer):
    return np.column_stack([np.atleast_2d(layer.w), np.atleast_1d(layer.b)])


@pytest.mark.parametrize(
    ("make", "loss", "n_targets"),
    [
        (ss.SingleLayer, logistic, 2),
        (ss.SoftmaxRegression, softmax, 4),
        (ss.LinearRegression, squared, 9),
    ],
)
@given(seed=st.integers(0, 2**32 - 1), width=st.integers(1, 12), weight=st.floats(0.1, 3))
def test_a_step_is_the_gradient_by_finite_differences(make, loss, n_targets, seed, width, weight):
    random, rate = np.random.default_rng(seed), 0.05
    X, y = random.normal(size=(20, width)), np.arange(20) % n_targets
    layer = make(optimizer="sgd", learning_rate=rate, l2=0).partial_fit(X[:-1], y[:-1])
    before, x = parameters(layer), np.append(X[-1], 1)
    layer.partial_fit(X[-1:], y[-1:], sample_weight=[weight])
    nudges = 1e-5 * np.eye(before.size).reshape(-1, *before.shape)
    slopes = [
        (loss((before + h) @ x, y[-1]) - loss((before - h) @ x, y[-1])) / 2e-5 for h in nudges
    ]
    assert_allclose((before - parameters(layer)).ravel() / rate / weight, slopes, atol=1e-7)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_softmax_equals_a_plain_adagrad_loop(container):
    random = np.random.default_rng(0)
    X = random.normal(size=(60, 11)) * (random.random((60, 11)) < 0.6)
    y, weights = random.integers(3, size=60), np.resize([1, 1, 0.5, 0, 2], 60)
    layer = ss.SoftmaxRegression(learning_rate=0.1)
    layer.partial_fit(container(X), y, classes=[0, 1, 2], sample_weight=weights)

    theta, squares, losses = np.zeros((3, 12)), np.ones((3, 12)), []
    with_bias = np.column_stack([X, np.ones(60)])
    for x, target, weight in zip(with_bias, y, weights, strict=True):
        losses.append(softmax(theta @ x, target))
        gradient = weight * np.outer(special.softmax(theta @ x) - np.eye(3)[target], x)
        squares += gradient**2
        theta -= 0.1 * gradient / np.sqrt(squares)
    assert_allclose(parameters(layer), theta, rtol=1e-10)
    assert_allclose(layer.predict_proba(container(X)), special.softmax(with_bias @ theta.T, axis=1))
    assert_allclose(layer.losses, [np.average(losses, weights=weights)], rtol=1e-10)
