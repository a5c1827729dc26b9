import random

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from river import (
    base,
    checks,
    compose,
    datasets,
    evaluate,
    feature_extraction,
    linear_model,
    metrics,
    preprocessing,
    stream,
)
from sklearn.datasets import load_breast_cancer

import streamscale as ss
from tests.ecosystem.estimators import ESTIMATORS, for_estimators
from tests.models.reference import assert_same_weights, for_models
from tests.scalers.kinds import for_kinds

PHISHING = list(datasets.Phishing())
ROWS = PHISHING[:200]
FRAME, LABELS = pd.DataFrame([x for x, _ in ROWS]), pd.Series([y for _, y in ROWS])


def progressive(model, rows):
    """Return the probability of True for each row, from before it was learned."""
    probabilities = []
    for x, y in rows:
        probabilities.append(model.predict_proba_one(x)[True])
        model.learn_one(x, y)
    return probabilities


def score(model, rows, metric=metrics.Accuracy):
    return evaluate.progressive_val_score(rows, model, metric()).get()


def rivers_own():
    return preprocessing.StandardScaler() | linear_model.LogisticRegression()


def test_every_public_estimator_is_checked():
    classes = [value for name in ss.__all__ if isinstance(value := getattr(ss, name), type)]
    assert {kind for kind in classes if issubclass(kind, base.Estimator)} == {
        type(estimator) for estimator in ESTIMATORS
    }


@for_estimators
def test_rivers_checks_pass(estimator):
    skipped = set()
    if isinstance(estimator, ss.GroupedScaler):  # Its key must be in all data that river feeds it.
        estimator = estimator.clone({"by": "ordinal_date"})
        skipped = {"check_emerging_features", "check_learn_many_matches_learn_one"}
    if isinstance(estimator, ss.DatetimeEncoder | ss.FeatureHasher):  # The others are fractions.
        estimator = estimator.clone({"columns": ["ordinal_date"]})
    if isinstance(estimator, ss.Cross):
        estimator = estimator.clone({"columns": ["ordinal_date", "absent"]})
    assert estimator._unit_test_skips() == skipped
    random.seed(0)  # River's checks drop features at random.
    checks.check_estimator(estimator)


def test_our_scaler_gives_rivers_own_predictions():
    ours = ss.StandardScaler() | linear_model.LogisticRegression()
    expected = progressive(rivers_own(), PHISHING)
    assert_allclose(progressive(ours, PHISHING), expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("gap", [np.nan, None])
@pytest.mark.parametrize("final", [linear_model.LogisticRegression, ss.SingleLayer])
def test_one_missing_value_costs_less_than_half_a_point(gap, final):
    rows = list(PHISHING)
    x, y = rows[100]
    rows[100] = x | {next(iter(x)): gap}, y
    clean = score(ss.StandardScaler() | final(), PHISHING)
    assert score(ss.StandardScaler() | final(), rows) > clean - 0.005


@pytest.mark.parametrize(
    ("rows", "rivers_loss"),
    [
        pytest.param(datasets.Phishing, 0.330, id="Phishing"),
        pytest.param(datasets.Shuttle, 0.033, id="Shuttle"),
        pytest.param(lambda: stream.iter_sklearn_dataset(load_breast_cancer()), 0.231, id="cancer"),
    ],
)
def test_the_default_model_has_a_lower_log_loss_than_rivers(rows, rivers_loss):
    assert score(ss.ScaledClassifier(), rows(), metrics.LogLoss) < rivers_loss


@for_kinds()
def test_a_pipeline_feeds_rivers_model_scaled_rows(kind):
    scaler, model = kind.make(), linear_model.LogisticRegression()
    pipeline = kind.make() | linear_model.LogisticRegression()
    for x, y in ROWS:
        pipeline.learn_one(x, y)
        scaler.learn_one(x)
        model.learn_one(scaler.transform_one(x), y)
    assert pipeline[-1].weights == model.weights


@for_kinds()
def test_a_pipeline_feeds_rivers_model_scaled_frames(kind):
    pipeline = kind.make() | linear_model.LogisticRegression()
    pipeline.learn_many(FRAME, LABELS)
    scaled, model = kind.make().fit_transform(FRAME), linear_model.LogisticRegression()
    model.learn_many(scaled, LABELS)
    assert_allclose(pipeline.predict_proba_many(FRAME), model.predict_proba_many(scaled))


@for_kinds()
@pytest.mark.parametrize("many", [False, True])
def test_select_and_union_scale_some_features_and_keep_others(kind, many):
    union = (compose.Select("https", "is_popular") | kind.make()) + compose.Select("long_url")
    if many:
        union.learn_many(FRAME)
        result = union.transform_many(FRAME)
    else:
        for x, _ in ROWS:
            union.learn_one(x)
        result = pd.DataFrame([union.transform_one(x) for x, _ in ROWS])
    expected = kind.make().fit_transform(FRAME[["https", "is_popular"]])
    expected["long_url"] = FRAME["long_url"]
    pd.testing.assert_frame_equal(result, expected, check_like=True, rtol=1e-12)


def test_river_counts_the_memory_of_what_was_learned_and_not_the_compiler():
    few, many = ss.StandardScaler(), ss.StandardScaler()
    for scaler, width in (few, 2), (many, 2_000):
        scaler.learn_one(dict.fromkeys(range(width), 1.5))
        scaler.learn_one(dict.fromkeys(range(width), 2.5))
    assert few._raw_memory_usage < 20_000 < 2_000 * 16 < many._raw_memory_usage


def test_plus_is_a_union_and_no_merge():
    union = ss.StandardScaler() + ss.MinMaxScaler()
    assert isinstance(union, compose.TransformerUnion)


@for_kinds()
def test_a_frozen_scaler_stays_frozen_in_pipelines_unions_and_their_clones(kind):
    scaler = kind.make().fit(FRAME * 3 - 1).freeze()
    before, x = scaler.to_dict(), ROWS[0][0]
    for front in (scaler, scaler + compose.Select()):
        pipeline = front | linear_model.LogisticRegression()
        for each in (pipeline, pipeline.clone()):
            progressive(each, ROWS)
            each.learn_many(FRAME, LABELS)
            assert each[0].transform_one(x) == ss.from_dict(before).transform_one(x)
    assert scaler.to_dict() == before


@for_models
def test_rivers_transformers_feed_our_models(make):
    texts = [("cheap pills now", "spam"), ("lunch at noon", "ham"), ("cheap watches", "spam")]
    layer = make(ss.MaxAbsScaler()) if make is ss.ScaledClassifier else make()
    pipeline = feature_extraction.BagOfWords() | layer
    for text, label in texts * 5:
        pipeline.learn_one(text, label)
    assert [pipeline.predict_one(text) for text in ("cheap lamps", "lunch?")] == ["spam", "ham"]


@for_models
def test_learn_many_through_a_pipeline_equals_learn_one(make):
    many, one = (compose.Select("https", "is_popular") | make() for _ in range(2))
    many.learn_many(FRAME, LABELS)
    for x, y in ROWS:
        one.learn_one(x, y)
    assert_allclose(
        many.predict_proba_many(FRAME)[True], [one.predict_proba_one(x)[True] for x, _ in ROWS]
    )


@for_models
def test_features_may_appear_and_vanish(make):
    generator = np.random.default_rng(0)
    rows = [({key: x[key] for key in x if generator.random() < 0.5}, y) for x, y in ROWS]
    model, as_gaps = make(), make()
    progressive(model, rows)
    as_gaps.partial_fit(pd.DataFrame([x for x, _ in rows]), LABELS)
    assert_same_weights(model, as_gaps)


@for_models
def test_a_pipeline_passes_weights_to_a_model(make):
    pipeline, alone = compose.Discard("absent") | make(), make()
    weights = np.resize([2.0, 0.0, 0.5], len(ROWS))
    for (x, y), weight in zip(ROWS, weights, strict=True):
        pipeline.learn_one(x, y, w=weight)
    alone.learn_many(FRAME, LABELS, w=pd.Series(weights))
    assert_same_weights(pipeline[-1], alone)


@for_kinds()
def test_a_pipeline_passes_weights_to_a_scaler(kind):
    pipeline = kind.make() | ss.SingleLayer()
    weights = kind.allowed(np.resize([2.0, 0.0, 0.5], len(ROWS)))
    for (x, y), weight in zip(ROWS, weights, strict=True):
        pipeline.learn_one(x, y, w=weight)
    alone = kind.make()
    alone.learn_many(FRAME, w=weights)
    assert_allclose(pipeline[0].summary(), alone.summary(), rtol=1e-13)


def test_clone_takes_new_settings_also_for_nested_parts():
    clone = ss.ScaledClassifier(ss.MinMaxScaler(clip=True)).clone
    assert clone({"scaler": (ss.MinMaxScaler, {"impute": True})}).scaler.get_params() == (
        ss.MinMaxScaler(clip=True, impute=True).get_params()
    )
    assert clone({"layer": (ss.SingleLayer, {"l2": 0.5})}).layer.l2 == 0.5
