"""`log_target`, against scikit-learn and against a plain model that is given the logarithm."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import streamscale as ss
from tests.kafka.support import process, records


def skewed(count=300):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(count, 2)), columns=["a", "b"])
    return X, np.exp(2 + X.a - 0.5 * X.b + random.normal(0, 0.3, count)).round().to_numpy(copy=True)


def oracle(X, y):
    ridge = make_pipeline(StandardScaler(), Ridge())
    return TransformedTargetRegressor(ridge, func=np.log1p, inverse_func=np.expm1).fit(X, y)


def test_fit_agrees_with_scikit_learn_on_every_way_to_predict():
    X, y = skewed()
    model, theirs = ss.ScaledRegressor(log_target=True).fit(X, y), oracle(X, y)
    for one in model, ss.from_dict(model.to_dict()), pickle.loads(pickle.dumps(model)):
        np.testing.assert_allclose(predicted := one.predict(X), theirs.predict(X), rtol=1e-6)
        assert one.predict_many(X).tolist() == predicted.tolist()
        assert list(map(one.predict_one, X.to_dict("records"))) == predicted.tolist()
        assert one.score(X, y) == pytest.approx(theirs.score(X, y))
        assert one.target_mean == pytest.approx(y.mean())


@pytest.mark.parametrize("scaler", [None, ss.Preprocessor().fit(skewed()[0]).freeze()])
def test_a_stream_learns_the_logarithm_and_scores_in_the_units_of_the_target(scaler):
    (X, y), errors, weights = skewed(), [], np.tile([1.0, 2.0, 0.5], 100)
    plain, model = ss.ScaledRegressor(scaler), ss.ScaledRegressor(scaler, log_target=True)
    for row, target, weight in zip(X.to_dict("records"), y, weights, strict=True):
        errors.append(np.expm1(plain.predict_one(row)) - target)
        plain.learn_one(row, np.log1p(target), weight)
        model.learn_one(row, target, weight)
    whole = ss.ScaledRegressor(scaler, log_target=True).partial_fit(X, y, weights)
    assert whole.w.tolist() == model.w.tolist() == pytest.approx(plain.w)
    for one in model, whole:
        assert one.running_mae_ == pytest.approx(np.average(np.abs(errors), weights=weights))
        assert one.running_rmse_**2 == pytest.approx(np.average(np.square(errors), weights=weights))
        assert one.target_mean == pytest.approx(np.average(y, weights=weights))


def test_epochs_learn_the_logarithm():
    X, y = skewed()
    model = ss.ScaledRegressor(log_target=True).fit(X, y, epochs=3)
    assert model.w == pytest.approx(ss.ScaledRegressor().fit(X, np.log1p(y), epochs=3).w)
    assert model.target_mean == pytest.approx(y.mean())


def test_a_negative_target_changes_nothing():
    X, y = skewed()
    model = ss.ScaledRegressor(log_target=True).partial_fit(X, y)
    before, y[7] = model.to_dict(), -0.5
    for learn in model.fit, model.partial_fit:
        with pytest.raises(ss.DataError, match=r"row 7.*-0.5 is negative; train without"):
            learn(X, y)
    with pytest.raises(ss.DataError, match="is negative"):
        model.learn_one({"a": 1.0, "b": 1.0}, -0.5)
    assert model.to_dict() == before


def test_an_overflow_is_an_error_and_leaves_the_running_scores_finite():
    model, row = ss.ScaledRegressor(log_target=True).fit(*skewed()), {"a": 1e4, "b": 0.0}
    for predict in model.predict, model.predict_many, lambda _: model.predict_one(row):
        with pytest.raises(ss.DataError, match="overflows"):
            predict(pd.DataFrame([row]))
    model.learn_one(row, 1.0)
    assert np.isfinite(ss.from_dict(model.to_dict()).running_rmse_)


@pytest.mark.parametrize("first", [False, True])
def test_a_changed_setting_waits_for_the_next_fit(first):
    X, y = skewed()
    model, row = ss.ScaledRegressor(log_target=first).partial_fit(X, y), {"a": 1.0, "b": 1.0}
    model.learn_one(row, 3.0)
    before, model.log_target = model.predict(X).tolist(), not first
    for learn in lambda: model.partial_fit(X, y), lambda: model.learn_one(row, 3.0):
        with pytest.raises(ss.SettingsError, match="train a new model"):
            learn()
    assert ss.from_dict(model.to_dict()).predict(X).tolist() == before
    assert model.fit(X, y).b == ss.ScaledRegressor(log_target=not first).fit(X, y).b


def test_a_log_resumes_only_with_the_same_setting_and_skips_a_negative_target(tmp_path):
    X, y = skewed()
    rows = X.assign(y=y).to_dict("records")
    log = records([*rows[:50], rows[0] | {"y": -1}, *rows[50:]])
    model = ss.ScaledRegressor(log_target=True)
    for stop in 100, None:
        done = process(tmp_path, log[:stop], model, target="y", skip_bad_records=True)
    assert done.result().predict(X).tolist() == model.partial_fit(X, y).predict(X).tolist()
    with pytest.raises(ss.SettingsError, match="log_target=True"):
        process(tmp_path, log, ss.ScaledRegressor(), target="y")
