"""A scaler from scikit-learn or river gives what its source gives."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from river import preprocessing as river
from sklearn import pipeline
from sklearn import preprocessing as sklearn

import streamscale as ss
from streamscale.export import to_python
from tests.cli.conftest import command, in_a_folder_with_notes

__all__ = ["command", "in_a_folder_with_notes"]

BOTH = [False, True]


def frame(seed=0, gaps=0.1, rows=200):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "skewed": random.lognormal(0, 1 + seed / 4, rows),
            "shifted": random.gamma(5, 2 + seed, rows) + 3,
            "tied": random.integers(1, 4 + seed, rows).astype(float),
            "constant": 0.1 + seed * random.integers(0, 2, rows),
        }
    )
    return table.mask(random.random(table.shape) < gaps)


def every_setting(kind, **choices):
    return [
        kind(**dict(zip(choices, one, strict=True))) for one in itertools.product(*choices.values())
    ]


SKLEARN = [
    *every_setting(sklearn.StandardScaler, with_mean=BOTH, with_std=BOTH),
    *every_setting(sklearn.MinMaxScaler, feature_range=[(0, 1), (-3, 5)], clip=BOTH),
    sklearn.MaxAbsScaler(),
    *([sklearn.MaxAbsScaler(clip=True)] if hasattr(sklearn.MaxAbsScaler(), "clip") else []),
    *every_setting(
        sklearn.RobustScaler, with_centering=BOTH, with_scaling=BOTH, unit_variance=BOTH
    ),
    sklearn.RobustScaler(quantile_range=(5, 80)),
    *every_setting(sklearn.PowerTransformer, method=["yeo-johnson", "box-cox"], standardize=BOTH),
    *every_setting(
        sklearn.QuantileTransformer, n_quantiles=[2, 50], output_distribution=["uniform", "normal"]
    ),
]
RIVER = [
    *every_setting(river.StandardScaler, with_std=BOTH, window_size=[None, 30]),
    *every_setting(river.MinMaxScaler, window_size=[None, 30]),
    *every_setting(river.MaxAbsScaler, window_size=[None, 30]),
    *every_setting(river.RobustScaler, with_centering=BOTH, with_scaling=BOTH)[1:],
    river.RobustScaler(q_inf=0.1, q_sup=0.7),
]


def assert_close(result, expected):
    np.testing.assert_allclose(result, expected, rtol=1e-12, atol=1e-12)


def copies_of(scaler):
    scaler.save("s.json")
    return scaler, ss.load("s.json"), pickle.loads(pickle.dumps(scaler)), scaler.clone()


@pytest.mark.parametrize("source", SKLEARN, ids=repr)
def test_a_scaler_from_scikit_learn_equals_it(source):
    columns = list(frame())[: 3 if getattr(source, "method", "") == "box-cox" else 4]
    learned = frame()[columns]
    rows = pd.concat([learned, frame(seed=2)[columns], learned + 5e-8, learned - 5e-8])
    source.fit(learned)
    expected = source.transform(rows)
    for scaler in copies_of(ss.from_sklearn(source)):
        assert (type(scaler).__name__, scaler.frozen) == (type(source).__name__, True)
        assert_close(scaler.transform(rows[columns[::-1]])[columns], expected)
        assert list(scaler.summary().index) == columns
        row = rows.dropna().iloc[-1:]
        assert_close(
            [*scaler.transform_one(row.iloc[0].to_dict()).values()], source.transform(row)[0]
        )
    back = source.inverse_transform(pd.DataFrame(expected[:200], columns=columns))
    np.testing.assert_allclose(scaler.inverse_transform(expected[:200]), back, rtol=1e-9)


@pytest.mark.parametrize(
    "kind", [sklearn.StandardScaler, sklearn.MinMaxScaler, sklearn.MaxAbsScaler]
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_arrays_of_either_type_and_columns_that_count_as_constant(kind, dtype):
    learned = frame().assign(tiny=frame()["skewed"] * 1e-18).to_numpy(dtype)
    source, rows = kind().fit(learned), learned.astype(float) + 1
    assert_close(ss.from_sklearn(source).transform(rows), source.transform(rows))


@pytest.mark.parametrize("source", RIVER, ids=lambda source: " ".join(repr(source).split()))
def test_a_scaler_from_river_equals_it(source):
    for row in frame(gaps=0).assign(zero=0.0).to_dict("records"):
        source.learn_one(row)
    rows = frame(seed=2, gaps=0).assign(zero=1.0)
    expected = pd.DataFrame(map(source.transform_one, rows.to_dict("records")))
    for scaler in copies_of(ss.from_river(source)):
        assert (type(scaler).__name__, scaler.frozen) == (type(source).__name__, True)
        assert_close(scaler.transform(rows), expected)
        assert_close(pd.DataFrame(map(scaler.transform_one, rows.to_dict("records"))), expected)


def test_normal_scores_of_large_values_that_are_tied_at_the_ends():
    times = 1.9e9 + np.array([[0, 0, 0, 0, 10, 20, 30, 30, 30.0]]).T
    source = sklearn.QuantileTransformer(n_quantiles=9, output_distribution="normal").fit(times)
    scaler, module = ss.from_sklearn(source), {}
    exec(to_python(scaler), module)
    for results in scaler.transform(times), [[module["transform"]({0: x})[0]] for (x,) in times]:
        assert_close(results, source.transform(times))


NUMBERED = [sklearn.StandardScaler, sklearn.MinMaxScaler, sklearn.PowerTransformer]


def numbered(labels):
    return pd.DataFrame(frame(gaps=0).to_numpy())[labels]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", NUMBERED)
@pytest.mark.parametrize("labels", [[1, 0], [2, 0], [0, 1]], ids=str)
def test_numbered_columns_go_by_their_order_as_in_scikit_learn(kind, labels):
    rows = numbered(labels)
    source = kind().fit(rows)
    expected = source.transform(rows)
    for scaler in copies_of(ss.from_sklearn(source)):
        assert list(scaler.transform(rows)) == labels
        for result in scaler.transform(rows), scaler.transform_many(rows):
            assert_close(result, expected)
        assert_close(scaler.transform(rows.to_numpy()), expected)
        back = scaler.inverse_transform(pd.DataFrame(expected, columns=labels))
        np.testing.assert_allclose(back, rows, rtol=1e-9)
        with pytest.raises(ss.DataError, match="expecting 2 features"):
            scaler.transform(rows[[0]])


@pytest.mark.parametrize("kind", NUMBERED)
def test_a_dict_of_numbered_columns_is_refused_unless_its_keys_are_in_order(kind):
    source, module = kind().fit(numbered([1, 0])), {}
    scaler = ss.from_sklearn(source)
    exec(to_python(scaler), module)
    for transform in scaler.transform_one, module["transform"]:
        assert_close([*transform({0: 9.0, 1: 2.0}).values()], source.transform([[9.0, 2.0]])[0])
        for row in {1: 9.0, 0: 2.0}, {1: 9.0}:
            with pytest.raises(ValueError, match="in the order of training"):
                transform(row)


def test_numbered_columns_learn_on_by_their_order():
    rows = numbered([1, 0])
    scaler = from_sklearn(rows[:100]).unfreeze().partial_fit(rows[100:])
    assert_close(scaler.mean_, rows.mean())
    assert_close(scaler.transform(rows), (rows - rows.mean()) / rows.std(ddof=0))


@pytest.mark.parametrize("kind", NUMBERED)
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_model_scales_numbered_columns_as_the_source_does(kind, method):
    rows = numbered([1, 0])
    source, labels = kind().fit(rows), rows[0] > 1
    model = getattr(ss.ScaledClassifier(ss.from_sklearn(source)), method)(rows, labels)
    layer = getattr(ss.SingleLayer(), method)(source.transform(rows), labels)
    expected = layer.predict_proba(source.transform(rows))
    np.testing.assert_allclose(model.predict_proba(rows), expected, atol=1e-9)
    module = {}
    exec(to_python(model), module)
    predict, row = module["predict_proba"], rows.iloc[0].to_dict()
    if hasattr(model, "feature_names_in_"):  # The model has learned the labels itself.
        assert predict(row)[True] == pytest.approx(expected[0, 1], abs=1e-9)
    else:
        with pytest.raises(ValueError, match="in the order of training"):
            predict(row)
        with pytest.raises(ss.DataError, match="order"):
            model.predict_one(row)


def from_river(rows, **settings):
    source = river.StandardScaler(**settings)
    for row in rows.to_dict("records"):
        source.learn_one({name: value for name, value in row.items() if value == value})
    return ss.from_river(source)


def from_sklearn(rows):
    return ss.from_sklearn(sklearn.StandardScaler().fit(rows))


@pytest.mark.parametrize("imported", [from_river, from_sklearn])
@pytest.mark.parametrize("first_seed", [0, 2], ids=["a constant column", "none"])
def test_learning_on_and_merging_equal_a_fit_of_all_rows(imported, first_seed):
    first, second = frame(first_seed), frame(seed=1)
    whole = sklearn.StandardScaler().fit(pd.concat([first, second]))
    merged = imported(first).merge(ss.StandardScaler().fit(second))
    for scaler in *copies_of(imported(first).unfreeze().partial_fit(second))[:3], merged:
        summary = scaler.summary().loc[list(first)]
        assert_close(summary["count"], whole.n_samples_seen_)
        assert_close(scaler.transform(second), whole.transform(second))
        assert summary[["min", "max", "missing"]].isna().all(axis=None)


def test_a_window_from_river_goes_on_sliding():
    first, second = frame(gaps=0), frame(seed=1, gaps=0, rows=10)
    scaler = from_river(first, window_size=30).unfreeze().partial_fit(second)
    assert_close(scaler.var_, pd.concat([first, second])[-30:].var(ddof=0))


def test_what_the_source_does_not_know_is_nan():
    source = sklearn.MinMaxScaler().fit(frame())
    scaler = ss.from_sklearn(source)
    for name in "data_min_", "data_max_", "scale_", "min_":
        assert_close(getattr(scaler, name), getattr(source, name))
    assert np.isnan([scaler.mean_, scaler.var_, scaler.n_samples_seen_, scaler.n_missing_]).all()
    source = sklearn.MaxAbsScaler().fit(frame())
    assert_close(ss.from_sklearn(source).max_abs_, source.max_abs_)
    assert np.isnan(ss.from_sklearn(source).data_max_).all()


def test_a_scaler_without_moments_says_why_it_cannot_learn():
    scaler = ss.from_sklearn(sklearn.RobustScaler().fit(frame()))
    for attempt in scaler.unfreeze, lambda: scaler.merge(scaler), lambda: scaler.drift(frame()):
        with pytest.raises(ss.DataError, match="did not keep count, mean and variance"):
            attempt()
    assert scaler.frozen
    frame().to_csv("a.csv", index=False)
    with pytest.raises(ss.DataError, match="did not keep count, mean and variance"):
        ss.fit_file("a.csv", scaler)
    with pytest.raises(ss.SettingsError, match="its settings cannot be changed"):
        scaler.set_params(clip=3).transform(frame())


def test_drift_needs_no_range():
    scaler, rows = from_sklearn(frame(seed=1, rows=2000)), frame(seed=1, rows=1500)
    rows["shifted"] = (rows["shifted"] - rows["shifted"].mean()) * 2 + rows["shifted"].mean()
    drift = scaler.drift(rows)
    assert drift["drifted"].to_dict() == {name: name == "shifted" for name in rows}
    assert drift[["outside", "missing_change"]].isna().all(axis=None)


@pytest.mark.parametrize(
    "kind", [sklearn.StandardScaler, sklearn.RobustScaler, sklearn.PowerTransformer]
)
def test_it_serves_in_models_tables_and_commands(kind, command):
    rows, labels = frame(gaps=0), frame(gaps=0)["tied"] > 1
    source = kind().fit(rows)
    scaler, scaled = ss.from_sklearn(source), source.transform(rows)
    model = ss.ScaledClassifier(scaler).partial_fit(rows, labels)
    expected = ss.SingleLayer().partial_fit(scaled, labels).decision_function(scaled)
    for copy in copies_of(model)[:3]:
        np.testing.assert_allclose(copy.decision_function(rows), expected, atol=1e-9)
    mixed = rows.assign(town="Graz")
    for copy in copies_of(ss.Preprocessor([scaler]).fit(mixed))[:3]:
        assert_close(copy.transform(mixed)[list(rows)], scaled)
    scaler.save("s.json")
    mixed.to_csv("a.csv", index=False)
    command("transform s.json a.csv -o b.csv")
    assert_close(pd.read_csv("b.csv")[list(rows)], scaled)
    assert "shifted" in command("show s.json").out + command("show s.json --json").out


@pytest.mark.parametrize(
    ("function", "source", "error", "message"),
    [
        (ss.from_sklearn, sklearn.StandardScaler(), ss.NotFittedError, "call its fit"),
        (ss.from_river, river.MinMaxScaler(), ss.NotFittedError, "call its learn_one"),
        (ss.from_sklearn, sklearn.Normalizer(), ss.SettingsError, "takes .*StandardScaler"),
        (ss.from_sklearn, river.StandardScaler(), ss.SettingsError, "Use from_river"),
        (ss.from_river, ss.StandardScaler(), ss.SettingsError, "streamscale's already"),
        (
            ss.from_sklearn,
            pipeline.make_pipeline(sklearn.StandardScaler()),
            ss.SettingsError,
            "steps",
        ),
    ],
)
def test_a_wrong_source_is_told_what_to_do(function, source, error, message):
    with pytest.raises(error, match=message):
        function(source)


def test_a_source_that_nan_has_spoiled_is_refused():
    source = river.StandardScaler()
    source.learn_one({"a": 1.0, "b": np.nan})
    with pytest.raises(ss.DataError, match="statistics of 'b' are NaN"):
        ss.from_river(source)


@pytest.mark.parametrize("starts", [[0, 5, 3, 4, 9], [0, 1, 2, 3, 10**6]])
def test_saved_knots_that_point_elsewhere_are_refused(starts):
    saved = ss.from_sklearn(sklearn.QuantileTransformer(n_quantiles=3).fit(frame())).to_dict()
    saved["state"]["imported"]["mapping"]["starts"] = starts
    with pytest.raises(ss.DataError, match="damaged"):
        ss.from_dict(saved)
