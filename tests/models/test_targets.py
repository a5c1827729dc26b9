"""Many labels, numbers in any units, and the choice of the positive label."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from river import preprocessing
from scipy import special

import streamscale as ss
from tests.models.reference import as_rows, problem


def test_a_third_class_that_first_appears_after_10_000_rows_is_learned():
    random = np.random.default_rng(0)
    y = np.append(random.integers(1, 3, 10_000), random.integers(0, 3, 2_000))
    X = 5 * np.eye(3)[y] + random.normal(size=(len(y), 3))
    model = ss.ScaledClassifier(layer=ss.SoftmaxRegression()).partial_fit(X[:10_000], y[:10_000])
    assert model.classes_.tolist() == [1, 2]
    assert model.partial_fit(X[10_000:], y[10_000:]).classes_.tolist() == [0, 1, 2]
    assert model.predict(5 * np.eye(3)).tolist() == [0, 1, 2]


def test_very_low_class_scores_keep_their_ratios():
    saved = ss.SoftmaxRegression().partial_fit(np.zeros((3, 1)), list("abc")).to_dict()
    for output, score in zip(saved["state"]["outputs"], (-800.0, -801.0, -802.0), strict=True):
        output["b"] = score
    layer, expected = ss.from_dict(saved), [0.665241, 0.244728, 0.090031]
    assert_allclose(layer.predict_proba([[0.0]]), [expected], atol=5e-7)
    assert_allclose(list(layer.predict_proba_one({0: 0.0}).values()), expected, atol=5e-7)


@pytest.mark.parametrize(("make", "labels"), [(ss.SingleLayer, 2), (ss.SoftmaxRegression, 3)])
def test_log_probabilities_stay_exact_where_probabilities_round_to_0(make, labels):
    layer = make().partial_fit(np.eye(labels), range(labels))
    z = layer.decision_function(rows := np.eye(labels) * 1e5)
    z = np.column_stack([0 * z, z]) if labels == 2 else z
    assert layer.predict_proba(rows).min() == 0
    assert_allclose(layer.predict_log_proba(rows), special.log_softmax(z, axis=1), rtol=1e-14)


def test_an_id_as_the_target_stops_at_the_limit_of_classes():
    layer = ss.SoftmaxRegression().partial_fit([[0.0]], ["first"])
    with pytest.raises(
        ss.DataError, match=r"row 999: .*limit of 1,000 classes; if the target is an id"
    ):
        layer.partial_fit(np.zeros((5000, 1)), [f"id{i}" for i in range(5000)])
    assert layer.classes_.tolist() == ["first"]


@pytest.mark.parametrize("way", ["fit", "partial_fit"])
def test_a_target_in_millions_is_predicted_within_a_thousandth(way):
    x = np.random.default_rng(0).normal(size=(2000, 1))
    model = getattr(ss.ScaledRegressor(), way)(x, 5e6 + 2e5 * x[:, 0])
    assert model.predict([[1.0]])[0] == pytest.approx(5.2e6, rel=1e-3)


@pytest.mark.parametrize("way", ["fit", "partial_fit"])
@pytest.mark.parametrize(("unit", "offset"), [(1e-9, 0), (1e12, 0), (1, 1.7e9), (-3, 40)])
def test_the_units_of_the_target_do_not_change_what_is_learned(way, unit, offset):
    X, labels = problem()
    y = X[:, 1] + labels
    plain, other = (getattr(ss.ScaledRegressor(), way)(X, t) for t in (y, y * unit + offset))
    assert_allclose((other.predict(X) - offset) / unit, plain.predict(X), atol=1e-3)


@pytest.mark.parametrize("make", [ss.LinearRegression, ss.ScaledRegressor])
@pytest.mark.parametrize(
    ("target", "complaint"),
    [("7", "'7' is not a number"), (np.inf, "infinity"), (1e200, "too large; use a larger unit")],
)
def test_a_target_that_is_no_usable_number_is_refused_with_its_row(make, target, complaint):
    with pytest.raises(ss.DataError, match=f"row 1: the target.*{complaint}"):
        make().partial_fit([[1.0], [2.0]], np.array([1.0, target], dtype=object))


def test_a_constant_target_is_predicted_although_it_has_no_deviation():
    X, _ = problem()
    model = ss.ScaledRegressor().fit(X, np.full(len(X), 0.1), epochs=3)
    assert_allclose(model.predict(X), 0.1, rtol=1e-15)


@pytest.mark.parametrize("rate", [0.5, 50])
def test_training_that_diverges_says_so_and_keeps_the_earlier_model(rate):
    X, y = problem()
    model = ss.ScaledRegressor(layer=ss.LinearRegression(optimizer="sgd", learning_rate=0.01))
    before = model.fit(X, y, epochs=2).w
    with pytest.raises(ss.DataError, match=r"diverged.*learning_rate"):
        model.set_params(layer__learning_rate=rate).fit(X, y, epochs=2)
    assert_array_equal(model.w, before)


@pytest.mark.parametrize(("positive", "column"), [(None, 1), ("churned", 0), ("retained", 1)])
def test_the_positive_label_is_predicted_above_the_threshold(positive, column):
    X, y = problem()
    labels = np.array(["churned", "retained"])
    trained = ss.ScaledClassifier(positive=positive, threshold=0.2).partial_fit(X, labels[y])
    model, plain = ss.from_dict(trained.to_dict()), ss.ScaledClassifier().partial_fit(X, labels[y])
    assert_array_equal(model.predict_proba(X), probabilities := plain.predict_proba(X))
    expected = np.where(probabilities[:, column] > 0.2, labels[column], labels[1 - column])
    assert (expected != plain.predict(X)).any()
    assert model.positive_ == labels[column]
    assert_array_equal(model.predict(X), expected)
    assert_array_equal([model.predict_one(row) for row in as_rows(X)], expected)


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"positive": "maybe"}, "'maybe' is not one of the labels 0, 1"),
        ({"threshold": 1}, "between 0 and 1"),
        ({"threshold": 0.3, "layer": ss.SoftmaxRegression()}, "for two labels"),
        ({"layer": ss.SingleLayer(strict=True)}, "set strict=True on the ScaledClassifier"),
        ({"layer": ss.LinearRegression()}, "layer must be"),
    ],
)
def test_settings_that_cannot_apply_are_refused(settings, complaint):
    with pytest.raises(ss.SettingsError, match=complaint):
        ss.ScaledClassifier(**settings).fit(*problem(), epochs=1)


def test_the_positive_label_may_come_after_one_that_implies_another_partner():
    model = ss.ScaledClassifier(positive=-1)
    for label in (1, 1, -1, 1, -1, 1, -1):
        model.learn_one({"a": label}, label)
        assert model.predict_one({"a": 1}) == 1
    assert model.positive_ == -1


@pytest.mark.parametrize("epochs", ["auto", 300])
def test_a_large_bias_costs_no_digits(epochs):
    x, noise = np.random.default_rng(0).normal(size=(2, 500, 1))
    y = 1500 * x[:, 0] + 1000 * noise[:, 0]
    plain, far = (ss.ScaledRegressor().fit(x, y + offset, epochs=epochs) for offset in (0, 1.7e15))
    assert_allclose(far.predict(x) - 1.7e15, plain.predict(x), atol=15)


def test_only_the_textbooks_plain_layer_may_diverge(caplog):
    (X, y), plain = problem(), ss.SingleLayer(optimizer="sgd", learning_rate=1000)
    for model, rows in (ss.SingleLayer(), 1e4 * X), (ss.ScaledClassifier(layer=plain), X):
        with pytest.raises(ss.DataError, match=r"diverged.*scale the data"):
            model.fit(rows, y, epochs=2)
    ss.SingleLayer().fit(ss.StandardScaler().fit_transform(1e4 * X), y, epochs=2)
    assert not caplog.text
    plain.fit(X, y, epochs=2)
    assert "training has diverged" in caplog.text


def test_keys_that_are_always_1_or_absent_are_refused_and_each_remedy_works():
    def learn(model, drop_zeros):
        pipeline = preprocessing.OneHotEncoder(drop_zeros=drop_zeros) | model
        for index in range(120):
            pipeline.learn_one({"town": "abc"[index % 3]}, index % 3 == 0)
        return [pipeline.predict_one({"town": town}) for town in "abc"]

    with pytest.raises(ss.SettingsError, match=r"'town_a'.* only been 1 or absent.*MaxAbsScaler"):
        learn(model := ss.ScaledClassifier(), drop_zeros=True)
    assert model.to_dict()["state"]["rows"] == model.scaler_.to_dict()["state"]["rows"] == 99
    with pytest.raises(ss.SettingsError, match="only been 1 or absent"):
        ss.ScaledClassifier().fit([{"a": 1}, {"b": 1}] * 10, [0, 1] * 10)
    assert learn(ss.ScaledClassifier(ss.MaxAbsScaler()), drop_zeros=True) == [True, False, False]
    assert learn(ss.ScaledClassifier(), drop_zeros=False) == [True, False, False]


def test_a_rare_count_that_has_only_been_1_so_far_is_no_indicator():
    rows = [{"x": i} | ({"returns": 1} if i % 20 == 0 else {}) for i in range(120)]
    assert len(ss.ScaledClassifier().partial_fit(rows, np.arange(120) % 2).w) == 2


def test_a_constant_target_whose_mean_is_rounded_scores_0():
    X = [[1.0], [2.0], [3.0]]
    assert ss.LinearRegression().fit(X, [1, 2, 3]).score(X, [0.1] * 3) == 0
