import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import preprocessing
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import streamscale as ss
from tests.ecosystem.estimators import for_estimators
from tests.scalers.kinds import for_kinds

X, y = load_breast_cancer(return_X_y=True, as_frame=True)
X = X.iloc[:, :4].set_axis(["a", "b", "c", "d"], axis=1)

# River's base class has a `_more_tags` of its own.
EXCEPTED = {"check_estimator_tags_renamed"}
# These shuffle the rows, and take a weight of 2 for two steps, or two rows of a window or halflife.
EXCEPTED_IF_ORDER_MATTERS = {
    "check_sample_weight_equivalence_on_dense_data",
    "check_sample_weight_equivalence_on_sparse_data",
}
# These checks feed fractions or no dates, name no columns, or subtract the labels of a cross.
WITH_FRACTIONS = {
    "check_positive_only_tag_during_fit",
    "check_sample_weight_equivalence_on_dense_data",
}
EXCEPTED_FOR_THEIR_DATA = {
    "FeatureHasher": WITH_FRACTIONS,
    "DatetimeEncoder": {
        "check_dtype_object",
        "check_sample_weights_pandas_series",
        "check_transformers_unfitted_stateless",
    },
    "Cross": WITH_FRACTIONS
    | {
        "check_estimators_pickle",
        "check_fit_idempotent",
        "check_methods_sample_order_invariance",
        "check_methods_subset_invariance",
        "check_pipeline_consistency",
        "check_transformer_data_not_an_array",
        "check_transformer_general",
        "check_transformers_unfitted_stateless",
    },
}


@for_estimators
@pytest.mark.filterwarnings("ignore:Estimator .* does not inherit from")
def test_scikit_learns_checks_pass(estimator):
    results = estimator_checks.check_estimator(estimator, on_fail=None, on_skip=None)
    forgets = any(getattr(estimator, name, None) for name in ("halflife", "window_size"))
    in_order = forgets or hasattr(estimator, "predict")
    excepted = EXCEPTED | EXCEPTED_IF_ORDER_MATTERS if in_order else EXCEPTED
    excepted = excepted | EXCEPTED_FOR_THEIR_DATA.get(str(estimator), set())
    failed = {one["check_name"]: one["exception"] for one in results if one["status"] == "failed"}
    assert {name: error for name, error in failed.items() if name not in excepted} == {}
    assert len(results) > 40


# The two pandas checks of `set_output` assume that a frame gives an array by default.
@for_kinds()
@pytest.mark.filterwarnings("ignore:X has feature names")
@pytest.mark.parametrize(
    "check",
    [
        "check_get_feature_names_out_error",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform",
        "check_set_output_transform_polars",
        "check_global_set_output_transform_polars",
    ],
)
def test_scikit_learns_checks_of_names_and_containers_pass(kind, check):
    getattr(estimator_checks, check)(str(kind.make()), kind.make())


@pytest.mark.parametrize("name", ["StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler"])
def test_cross_validation_scores_as_with_scikit_learns_scaler(name):
    ours, theirs = (
        cross_val_score(
            make_pipeline(getattr(home, name)(), LogisticRegression()), X, y, scoring="neg_log_loss"
        )
        for home in (ss, preprocessing)
    )
    assert_allclose(ours, theirs, rtol=1e-9)


@for_kinds()
@pytest.mark.parametrize("container", ["pandas", "polars"])
def test_a_column_transformer_names_and_wraps_the_output(kind, container):
    frame = X if container == "pandas" else pl.from_pandas(X)
    transformer = make_column_transformer(
        (kind.make(), ["c", "a"]), remainder="passthrough", verbose_feature_names_out=False
    )
    result = transformer.set_output(transform=container).fit_transform(frame)
    assert type(result) is type(frame)
    assert list(result.columns) == transformer.get_feature_names_out().tolist() == list("cabd")
    expected = np.hstack([kind.make().fit_transform(X[["c", "a"]]), X[["b", "d"]]])
    assert_allclose(result.to_numpy(), expected, atol=1e-13)


@for_kinds()
def test_a_loaded_frozen_scaler_is_never_refitted(kind, tmp_path):
    kind.make().fit(X * 2 + 1).freeze().save(tmp_path / "scaler.json")
    scaler = ss.load(tmp_path / "scaler.json")
    before = scaler.to_dict()
    pipeline = make_pipeline(scaler, ss.SingleLayer(epochs=1))
    folds = cross_validate(pipeline, X, y, cv=2, return_estimator=True)["estimator"]
    search = GridSearchCV(pipeline, {"singlelayer__l2": [0, 1]}, cv=2).fit(X, y)
    cross_val_score(pipeline, X, y, cv=2)
    for fitted in (pipeline.fit(X, y), clone(pipeline).fit(X, y), search.best_estimator_, *folds):
        assert fitted[0].to_dict() == before
    transformer = make_column_transformer((scaler, list(X)))
    assert_array_equal(transformer.fit_transform(X), ss.from_dict(before).transform(X))


def test_a_frozen_scaler_labels_the_columns_that_a_column_transformer_gives_it():
    scaler = ss.StandardScaler().fit(X).freeze()
    for names in (["d", "c", "b", "a"], ["c", "a"]):
        transformer = make_column_transformer((scaler, names), verbose_feature_names_out=False)
        result = transformer.set_output(transform="pandas").fit_transform(X)
        pd.testing.assert_frame_equal(result, scaler.transform(X)[names])
        assert transformer.get_feature_names_out().tolist() == names


def test_a_grid_search_reaches_the_parts_of_a_scaled_classifier():
    grid = {"layer__learning_rate": [1e-9, 0.3], "layer__epochs": [3], "scaler__clip": [2.0]}
    search = GridSearchCV(ss.ScaledClassifier(), grid, scoring="neg_log_loss", cv=3).fit(X, y)
    by_hand = ss.ScaledClassifier(ss.StandardScaler(clip=2.0), ss.SingleLayer(epochs=3)).fit(X, y)
    assert_array_equal(search.predict_proba(X), by_hand.predict_proba(X))


def test_a_scaled_classifier_equals_a_pipeline_of_its_parts():
    weights = np.resize([1.0, 0.0, 2.5], len(y))
    pipeline = make_pipeline(ss.StandardScaler(), ss.SingleLayer())
    pipeline.fit(X, y, standardscaler__sample_weight=weights, singlelayer__sample_weight=weights)
    model = ss.ScaledClassifier().fit(X, y, weights)
    assert_allclose(model.predict_proba(X), pipeline.predict_proba(X), rtol=1e-10)
    assert model.score(X, y) == pipeline.score(X, y)


def test_the_output_container_is_set_on_the_scaler_or_globally():
    scaler = ss.StandardScaler().fit(X.to_numpy())
    with sklearn.config_context(transform_output="pandas"):
        assert list(scaler.transform(X.to_numpy())) == ["x0", "x1", "x2", "x3"]
    chosen = clone(scaler.set_output(transform="polars"))
    assert isinstance(chosen.fit_transform(X), pl.DataFrame)


@pytest.mark.filterwarnings("ignore:X has feature names")
@pytest.mark.parametrize("fitted_on", [X, X.to_numpy()], ids=["frame", "array"])
@pytest.mark.parametrize("given", [X[::-1], X.to_numpy()], ids=["frame", "array"])
def test_pandas_output_is_labelled_as_scikit_learns(fitted_on, given):
    with warnings.catch_warnings(action="ignore"):
        theirs = preprocessing.StandardScaler().set_output(transform="pandas").fit(fitted_on)
        expected = theirs.transform(given)
    ours = ss.StandardScaler().set_output(transform="pandas").fit(fitted_on)
    pd.testing.assert_frame_equal(ours.transform(given), expected, rtol=1e-10)


def test_a_frame_of_positions_is_labelled_in_its_own_order():
    scaler = ss.StandardScaler().fit(X.to_numpy()).set_output(transform="pandas")
    result = scaler.transform(pd.DataFrame(X.to_numpy())[[2, 0]])
    pd.testing.assert_frame_equal(result, scaler.transform(X.to_numpy())[["x2", "x0"]])


def test_output_names_include_the_columns_that_pass_through():
    scaler = ss.StandardScaler(columns=["c"]).fit(X)
    assert scaler.get_feature_names_out().tolist() == list(scaler.transform(X)) == list(X)


def test_an_unknown_setting_is_named():
    with pytest.raises(ss.SettingsError, match="no setting 'copy'"):
        ss.StandardScaler().set_params(copy=False)


def test_the_names_out_are_in_the_frames_order_whatever_that_of_columns():
    scaler = ss.StandardScaler(columns=["d", "c", "b", "a"])
    pipeline = make_pipeline(scaler, preprocessing.Binarizer()).fit(X)
    assert pipeline.get_feature_names_out().tolist() == list(scaler.transform(X)) == list(X)


def test_a_model_gets_its_weights_under_metadata_routing():
    weights = y + 1.0
    plain = ss.SingleLayer(epochs=2).fit((X - X.mean()) / X.std(ddof=0), y, weights)
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(ss.StandardScaler(), ss.SingleLayer(epochs=2))
        assert_allclose(pipeline.fit(X, y, sample_weight=weights)[-1].w, plain.w)
        assert pipeline.score(X, y) == np.mean(pipeline.predict(X) == y)


@pytest.mark.parametrize("container", ["pandas", "polars"])
@pytest.mark.parametrize(
    ("make", "rows"),
    [
        (ss.LogTransformer, [[1.0, 2.0]]),
        (lambda: ss.Chain([ss.LogTransformer()]), [[1.0, 2.0]]),
        (ss.DatetimeEncoder, np.array([["2020-01-02"]], object)),
    ],
)
def test_what_needs_no_fit_names_the_columns_of_an_array_without_one(make, rows, container):
    unfitted, fitted = (one.set_output(transform=container) for one in (make(), make().fit(rows)))
    result = unfitted.transform(rows)
    assert list(result.columns) == list(fitted.get_feature_names_out())
    assert result.equals(fitted.transform(rows))
    with pytest.raises(ss.NotFittedError, match="has met no columns"):
        unfitted.get_feature_names_out()
