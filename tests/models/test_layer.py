import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import streamscale as ss
from tests.models.reference import PlainLayer, as_rows, problem

for_settings = pytest.mark.parametrize(
    "settings",
    [
        {},
        {"l2": 0.1, "init": "ones"},
        {"optimizer": "sgd", "learning_rate": 0.05},
        {"optimizer": "sgd", "learning_rate": 0.05, "l2": 0.1},
    ],
    ids=str,
)


@for_settings
def test_fit_equals_a_plain_loop_over_seeded_permutations(settings):
    X, y = problem()
    layer = ss.SingleLayer(**{"l2": 0} | settings, average=False, random_state=7)
    layer.fit(X[::-1], y).fit(X, y, epochs=4)
    plain = PlainLayer(5, **settings)
    assert_allclose(layer.losses, plain.epochs(X, y, 4, seed=7), rtol=1e-10)
    plain.assert_equals(layer)


@for_settings
def test_partial_fit_equals_a_plain_loop_with_weights_gaps_and_zeros(settings):
    X, y = problem()
    X[::5, 1], X[::7, 2] = np.nan, 0.0
    weights = np.resize([1, 0.5, 0, 2], len(y))
    layer = ss.SingleLayer(**settings).partial_fit(X, y, sample_weight=weights)
    plain = PlainLayer(5, **settings)
    losses = [plain.step(*row) for row in zip(X, y, weights, strict=True)]
    plain.assert_equals(layer)
    assert_allclose(layer.losses, [np.average(losses, weights=weights)], rtol=1e-10)
    assert_allclose(layer.predict_proba(X)[:, 1], [plain.probability(x) for x in X], rtol=1e-10)


def test_the_readings_agree_with_the_predictions():
    X, y = problem()
    layer = ss.SingleLayer(epochs=3).fit(X, y)
    z = (X @ layer.coef_.T + layer.intercept_).ravel()
    assert_allclose(layer.decision_function(X), z, atol=1e-13)
    assert_array_equal(layer.predict(X), z > 0)
    weights = np.arange(len(y))
    assert layer.score(X, y, weights) == pytest.approx(np.average((z > 0) == y, weights=weights))
    assert len(layer.losses) == 3


def test_w_history_is_the_path_from_the_start():
    X, y = problem(20)
    plain = PlainLayer(5, init="ones")
    path = [np.ones(5)]
    for row in zip(X, y, strict=True):
        plain.step(*row)
        path.append(plain.theta[:-1].copy())
    assert_allclose(ss.SingleLayer(init="ones").partial_fit(X, y).w_history, path, rtol=1e-10)


def test_both_histories_stay_bounded_on_a_long_stream():
    X, y = problem(9001, 2)
    layer = ss.SingleLayer()
    for row, label in zip(as_rows(X), y.tolist(), strict=True):
        layer.learn_one(row, label)
    assert 512 <= len(layer.losses) <= 1024
    assert 512 <= len(layer.w_history) <= 1025
    assert_array_equal(layer.w_history[[0, -1]], [[0, 0], layer.w])
    assert_array_equal(layer.w_history, ss.SingleLayer().partial_fit(X, y).w_history)


def test_no_z_overflows_and_the_loss_is_clipped():
    layer = ss.SingleLayer(init="ones", optimizer="sgd").partial_fit([[1e6], [0.0]], [1, 0])
    with np.errstate(all="raise"):
        assert layer.predict_proba([[1e300], [-1e300]]).tolist() == [[0, 1], [1, 0]]
        assert layer.predict_proba_one({0: -1e300}) == {0: 1.0, 1: 0.0}
        layer.partial_fit([[-1e6]], [1])
    assert layer.losses[-1] == pytest.approx(-np.log(1e-10))


@pytest.mark.parametrize("optimizer", ["adagrad", "sgd"])
def test_a_step_to_a_weight_that_is_not_finite_is_refused(optimizer):
    layer = ss.SingleLayer(optimizer=optimizer, learning_rate=100).partial_fit([[1], [-1]], [1, 0])
    before = layer.to_dict()
    with pytest.raises(ss.DataError, match="row 1"):
        layer.partial_fit([[1.0], [1e308]], [1, 0])
    with pytest.raises(ss.DataError):
        layer.learn_one({0: 1e308}, 0)
    assert layer.to_dict() == before


@pytest.mark.parametrize(
    "settings",
    [
        {"learning_rate": 0},
        {"learning_rate": np.nan},
        {"optimizer": "adam"},
        {"l2": -1},
        {"init": "random"},
        {"epochs": 0},
        {"epochs": 1.5},
        {"random_state": -1},
    ],
    ids=str,
)
def test_a_bad_setting_is_named_at_first_use(settings):
    layer = ss.SingleLayer(**settings)
    with pytest.raises(ss.SettingsError, match=next(iter(settings))):
        layer.fit(*problem())


def test_dates_stay_dates_as_labels():
    days = np.array(["2024-01-02", "2024-01-01"], dtype="datetime64[ns]")
    layer = ss.SingleLayer().fit([[1.0], [-1.0]], days)
    np.testing.assert_array_equal(layer.predict([[1.0], [-1.0]]), days, strict=True)
    assert layer.score([[1.0], [-1.0]], days) == 1
    with pytest.raises(ss.DataError, match="missing"):
        layer.partial_fit([[1.0]], np.array(["NaT"], dtype="datetime64[ns]"))


@pytest.mark.parametrize("as_chunk", [False, True])
def test_a_refused_row_leaves_the_weights_of_other_features_alone(as_chunk):
    layer = ss.LinearRegression().partial_fit([{"a": 1.0, "b": 2.0}, {"a": 2.0, "b": 1.0}], [1, 0])
    before, row = layer.to_dict(), {"a": np.inf}
    with pytest.raises(ss.DataError):
        layer.partial_fit([row], [1]) if as_chunk else layer.learn_one(row, 1)
    assert layer.to_dict() == before
