import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import streamscale as ss
from tests.exact import assert_exact, columns_of
from tests.models.reference import PlainLayer, as_rows, assert_same_weights, log_loss, problem
from tests.scalers.kinds import for_kinds


def standardised(x, seen):
    if not len(seen):
        return np.zeros_like(x)
    std = seen.std(axis=0)
    return (x - seen.mean(axis=0)) / np.where(std > 0, std, 1)


def test_fit_scales_by_all_rows_and_then_runs_the_epochs():
    X, y = problem()
    layer, plain = ss.SingleLayer(l2=0, average=False), PlainLayer(5)
    model = ss.ScaledClassifier(layer=layer).fit(X, y, epochs=3)
    assert_allclose(model.losses, plain.epochs(standardised(X, X), y, 3), rtol=1e-10)
    plain.assert_equals(model)
    test = problem(seed=1)[0] + 2
    expected = [plain.probability(x) for x in standardised(test, X)]
    assert_allclose(model.predict_proba(test)[:, 1], expected, rtol=1e-10)


@pytest.mark.parametrize("freeze_after", [None, 30])
@pytest.mark.parametrize("one_by_one", [False, True])
def test_streaming_predicts_then_updates_the_scaler_then_steps(freeze_after, one_by_one):
    X, y = problem()
    model, plain = ss.ScaledClassifier(freeze_after=freeze_after), PlainLayer(5)
    right, losses = [], []
    for index, (x, label) in enumerate(zip(X, y, strict=True)):
        a = plain.probability(standardised(x, X[:index][:freeze_after]))
        right.append((a > 0.5) == label)
        losses.append(log_loss(a, label))
        plain.step(standardised(x, X[: index + 1][:freeze_after]), label)
        if one_by_one:
            model.learn_one(dict(enumerate(x)), label)
    if not one_by_one:
        model.partial_fit(X[:17], y[:17]).partial_fit(X[17:], y[17:])
    plain.assert_equals(model)
    assert model.running_accuracy_ == np.mean(right)
    assert model.running_log_loss_ == pytest.approx(np.mean(losses), rel=1e-10)


@for_kinds(is_affine=True)
@pytest.mark.parametrize("impute", [False, True])
def test_streaming_equals_driving_the_two_parts_by_hand(kind, impute):
    X, y = problem()
    X[5::7, 2] = np.nan
    scaler, layer = kind.make(impute=True), ss.SingleLayer()
    for row, label in zip(as_rows(X), y, strict=True):
        scaler.learn_one(row)
        layer.learn_one(scaler.transform_one(row), label)
    model = ss.ScaledClassifier(kind.make(impute=impute)).partial_fit(X, y)
    assert_same_weights(model, layer)
    assert_array_equal(model.decision_function(X), layer.decision_function(scaler.transform(X)))


@for_kinds(is_affine=True)
@given(
    cuts=st.lists(st.integers(0, 60), max_size=5).map(sorted),
    freeze_after=st.sampled_from([None, 25]),
    impute=st.booleans(),
)
def test_any_chunking_rows_and_saves_give_the_same_bits(kind, cuts, freeze_after, impute):
    X, y = problem(60, 3)
    X[1::3, 1] = X[20:35, 2] = np.nan
    weights = kind.allowed(np.resize([1, 0.5, 0, 2], 60))
    whole, chunked, one_by_one = (
        ss.ScaledClassifier(kind.make(impute=impute), freeze_after=freeze_after) for _ in range(3)
    )
    whole.partial_fit(X, y, sample_weight=weights)
    for part in np.split(np.arange(60), cuts):
        chunked.partial_fit(X[part], y[part], sample_weight=weights[part])
        chunked = ss.from_dict(chunked.to_dict())
    for row, label, weight in zip(as_rows(X), y, weights, strict=True):
        # With a scaler for sparse rows, an absent key would mean 0.
        row = {key: x for key, x in row.items() if x == x or (kind.sparse and not impute)}
        one_by_one.learn_one(row, label, w=weight)
    for model in (chunked, one_by_one):
        assert_same_weights(model, whole)
        assert model.running_log_loss_ == whole.running_log_loss_
        assert model.scaler_.summary().equals(whole.scaler_.summary())


def test_a_robust_scaler_past_its_exact_range_gives_the_same_bits_as_by_hand():
    X, y = problem(5000, 2)
    scaler, layer = ss.RobustScaler(), ss.SingleLayer()
    for row, label in zip(as_rows(X), y, strict=True):
        scaler.learn_one(row)
        layer.learn_one(scaler.transform_one(row), label)
    assert_same_weights(ss.ScaledClassifier(ss.RobustScaler()).partial_fit(X, y), layer)


@for_kinds()
def test_a_refused_step_leaves_the_scaler_as_it_was(kind):
    X, y = problem(40, 2)
    layer = ss.SingleLayer(optimizer="sgd", learning_rate=1e10).partial_fit(as_rows(X), y)
    model = ss.ScaledClassifier(kind.make(columns=[0]), layer).partial_fit(as_rows(X), y)
    before, row = model.to_dict(), {0: 5.0, 1: 1e305}
    wrong = 1 - model.predict_one({1: 1e200})
    with pytest.raises(ss.DataError):
        model.learn_one(row, wrong)
    with pytest.raises(ss.DataError):
        model.partial_fit([{0: 1.0, 1: 1.0}, row], [0, wrong])
    assert model.to_dict() == before


def test_a_model_refuses_the_weights_that_its_scaler_would():
    X, y = problem(4)
    model = ss.ScaledClassifier(ss.RobustScaler()).partial_fit(X, y)
    before = model.to_dict()
    for learn in (model.fit, model.partial_fit):
        with pytest.raises(ss.DataError, match=r"row 2.*whole number"):
            learn(X, y, sample_weight=[1, 1, 0.5, 1])
    with pytest.raises(ss.DataError, match="whole number"):
        model.learn_one({0: 1.0}, y[0], w=0.5)
    assert model.to_dict() == before


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("rows", [1, 119, 120, 121])
def test_freeze_after_freezes_at_exactly_that_row(method, rows):
    X, y = problem(120)
    model = getattr(ss.ScaledClassifier(freeze_after=rows), method)(X, y)
    assert model.scaler_.frozen == (rows <= 120)
    assert_exact(model.scaler_, columns_of(X[:rows]))


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_it_learns_on_copies_of_its_parts(method):
    scaler, layer = ss.MinMaxScaler(), ss.SingleLayer(epochs=2)
    before = scaler.to_dict(), layer.to_dict()
    model = getattr(ss.ScaledClassifier(scaler, layer), method)(*problem())
    assert (scaler.to_dict(), layer.to_dict()) == before
    assert_exact(model.scaler_, columns_of(problem()[0]))


def test_only_a_scaler_passed_in_frozen_survives_fit_and_clone():
    (X, y), earlier = problem(), problem(seed=1)
    frozen = ss.StandardScaler().fit(earlier[0]).freeze()
    for model in (ss.ScaledClassifier(frozen), ss.ScaledClassifier(frozen).clone()):
        assert model.fit(X, y).partial_fit(X, y).scaler_.to_dict() == frozen.to_dict()
    thawed = ss.ScaledClassifier(ss.StandardScaler().fit(earlier[0]))
    assert_exact(thawed.fit(X, y).scaler_, columns_of(X))
    self_frozen = ss.ScaledClassifier(freeze_after=10).partial_fit(*earlier)
    for model in (self_frozen.clone(), self_frozen):
        assert_exact(model.fit(X, y).scaler_, columns_of(X[:10]))


@pytest.mark.parametrize("make", [ss.StandardScaler, ss.PowerTransformer])
def test_a_column_that_only_the_layer_knows_reaches_it_unscaled(make):
    """Models that the first release saved can have such columns."""
    X, y = problem(width=3)
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    scaler = make(columns=["b"]).fit(frame).freeze()
    layer = ss.SingleLayer().fit(scaled := scaler.transform(frame), y)
    model = ss.from_dict(ss.ScaledClassifier(scaler, layer).partial_fit(frame, y).to_dict())
    expected = layer.partial_fit(scaled, y).predict_proba(scaled)
    assert_allclose(model.predict_proba(frame), expected, rtol=1e-10)
    assert model.predict_proba_one(frame.iloc[0].to_dict())[1] == pytest.approx(expected[0, 1])


@pytest.mark.parametrize("settings", [{"scaler": "standard"}, {"layer": 1}, {"freeze_after": 0}])
def test_a_bad_setting_is_named_at_first_use(settings):
    model = ss.ScaledClassifier(**settings)
    with pytest.raises(ss.SettingsError, match=next(iter(settings))):
        model.fit(*problem())


FRAME, LABELS = pd.DataFrame({"a": [1.0, 2, 3, 6], "b": [10.0, 30, 20, 80]}), [0, 0, 1, 1]


@pytest.mark.filterwarnings("ignore:X has feature names")
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_with_a_scaler_fitted_on_arrays_a_frame_is_predicted_by_position(method):
    scaler = ss.StandardScaler().fit(FRAME.to_numpy()).freeze()
    model = getattr(ss.ScaledClassifier(scaler), method)(FRAME, LABELS)
    z = (FRAME - FRAME.mean()) / FRAME.std(ddof=0) @ model.w + model.b
    assert_allclose(model.decision_function(FRAME), z)
    assert_allclose(model.predict_proba_many(FRAME)[1], 1 / (1 + np.exp(-z)))


def test_fit_learns_only_the_given_columns_of_a_wider_scaler_that_imputes():
    scaler = ss.MinMaxScaler(impute=True).fit(FRAME).freeze()
    model = ss.ScaledClassifier(scaler).fit(FRAME[["b"]], LABELS)
    z = (FRAME["b"] - 10) / 70 * model.w.item() + model.b
    assert_allclose(model.decision_function(FRAME[["b"]]), z)


def test_sparse_rows_teach_what_dense_ones_do_when_only_some_columns_are_scaled():
    dense, thin = (
        ss.ScaledClassifier(ss.MaxAbsScaler(columns=["b"]), ss.SingleLayer().fit(FRAME, LABELS))
        .partial_fit(FRAME, LABELS)
        .partial_fit(convert(FRAME.to_numpy()), LABELS)
        for convert in (np.asarray, sparse.csr_array)
    )
    assert_array_equal(thin.w, dense.w)
