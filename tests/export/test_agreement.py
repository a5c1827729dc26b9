"""Every class gives our own results in each engine."""

import numpy as np
import pandas as pd
import pytest
from river import preprocessing as river
from scipy.special import ndtri
from sklearn import preprocessing as sklearn

import streamscale as ss
from tests import kinds as tables
from tests.export.engines import EngineError, assert_agrees
from tests.kinds import NUMBERS, table
from tests.scalers import kinds as scalers
from tests.scalers.streams import Memory, readings


def numbers(rows=50, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "skewed": random.lognormal(0, 1 + seed, rows),
            "signed": random.normal(-2, 3 + 3 * seed, rows),
            "tied": random.integers(-seed, 4 + seed, rows).astype(float),
            "time": 1.9e9 + random.gamma(2, 10, rows),
            "constant": 0.1 + seed * random.integers(0, 2, rows),
        }
    )
    return frame.mask(random.random(frame.shape) < 0.1)


def new_table():
    """It has a town and a machine that were never learned."""
    return table(40, seed=1, gaps=0.2).replace({"Zell": "Steyr", "m3": "m4"})


@scalers.for_kinds()
@pytest.mark.parametrize("impute", [False, True])
def test_a_scaler(engine, kind, impute):
    scaler = kind.make(impute=impute).fit(numbers())
    assert_agrees(engine, scaler, pd.concat([numbers(20), numbers(), numbers(20, seed=1)]))


@pytest.mark.parametrize(
    "scaler",
    [
        ss.StandardScaler(clip=1.5, impute=True),
        ss.MinMaxScaler(feature_range=(-2, -1), clip=True),
        ss.RobustScaler(with_centering=False, clip=2),
        ss.PowerTransformer(standardize=False, columns=["skewed", "signed", "tied"]),
        ss.PowerTransformer(method="box-cox", columns=["skewed", "time"]),
        ss.PowerTransformer(method="box-cox", standardize=False, columns=["skewed"], impute=True),
    ],
    ids=repr,
)
def test_a_scalers_settings(engine, scaler):
    passing = [name for name in numbers() if name not in (scaler.columns or numbers())]
    assert_agrees(engine, scaler.fit(numbers()), numbers(seed=1), passing)


@pytest.mark.parametrize(
    "memory",
    [Memory(halflife="4s"), Memory(window_size="5s", by_group=True, expire="9s")],
    ids=repr,
)
def test_a_scaler_with_a_time(engine, memory):
    frame = pd.DataFrame(readings(40, gaps=0.1))
    frame.loc[:1, "device"] = "expired"
    assert_agrees(engine, memory.make().fit(frame), frame, ["device", "ts"])


def test_a_full_sketch(engine):
    learned = numbers(20_000)[["skewed", "tied"]]
    assert_agrees(engine, ss.QuantileTransformer().fit(learned), learned[:200])


def normal(**settings):
    return ss.QuantileTransformer(output_distribution="normal", **settings)


@pytest.mark.parametrize("engine", ["onnx", "python"], indirect=True)
class TestNormalScores:
    @pytest.mark.parametrize("impute", [False, True])
    def test_of_a_scaler(self, engine, impute):
        scaler = normal(impute=impute).fit(numbers())
        assert_agrees(engine, scaler, pd.concat([numbers(), numbers(seed=1)]))

    def test_of_every_rank_are_those_of_scipy(self, engine):
        tail = np.geomspace(1e-7, 0.5, 500)
        ranks = pd.DataFrame({"x": [*tail, *(1 - tail), *np.linspace(0.001, 0.999, 999)]})
        scores = engine.run(normal().fit(pd.DataFrame({"x": [0.0, 1.0]})), ranks)
        np.testing.assert_allclose(scores, ndtri(ranks), 1e-14, 1e-15)

    def test_by_group_and_in_a_model(self, engine):
        learned = table(200)
        grouped = ss.GroupedScaler(normal(), by="machine", columns=NUMBERS).fit(learned)
        assert_agrees(engine, grouped, new_table(), ["town", "machine", "plan"])
        assert_agrees(engine, ss.Preprocessor(numeric=normal()).fit(learned), new_table())
        model = ss.ScaledClassifier(ss.Preprocessor(numeric=normal()))
        assert_agrees(engine, model.fit(learned, labels_of(learned, 2)), new_table())

    def test_from_scikit_learn_keep_its_margin_at_the_ends(self, engine):
        learned = numbers().assign(far=lambda frame: frame["tied"] + 1e12)
        source = sklearn.QuantileTransformer(n_quantiles=9, output_distribution="normal")
        near_ends = pd.DataFrame([learned.min() + 5e-8, learned.max() - 5e-8])
        rows = pd.concat([learned, near_ends])
        assert_agrees(engine, ss.from_sklearn(source.fit(learned)), rows)


@tables.for_kinds(is_mixed=True, is_exported=True)
def test_a_transformer_of_tables(engine, kind):
    passing = [name for name in table() if name not in kind.oracles]
    assert_agrees(engine, kind.make().fit(table()), new_table(), passing)


@pytest.mark.parametrize(
    "scaler",
    [ss.QuantileTransformer(impute=True), ss.PowerTransformer(), ss.MinMaxScaler(clip=True)],
    ids=repr,
)
@pytest.mark.parametrize("by", [["machine"], ["machine", "plan"]], ids="-".join)
def test_any_scaler_by_group(engine, scaler, by):
    learned = table(200)
    learned.loc[learned["machine"] == "m2", "income"] = np.nan  # All rows serve for this group.
    grouped = ss.GroupedScaler(scaler, by=by, columns=NUMBERS).fit(learned)
    assert_agrees(engine, grouped, new_table(), ["town", "machine", "plan"])


@pytest.mark.parametrize("encoder", [ss.OneHotEncoder, ss.OrdinalEncoder])
def test_categories_of_every_type(engine, encoder):
    def frame(step):
        count = np.arange(0, 24 * step, step)
        return pd.DataFrame(
            {
                "whole": count % 5 * 10,
                "float": np.where(count % 7, count % 4 * 2.5, np.nan),
                "far": np.array([1e-7, 2.5e-5, 1e22, -0.0])[count % 4],
                "id": np.where(count % 5, 4111111111111111 + count % 2, np.nan),
                "flag": count % 3 == 0,
                "code": np.array(["007", "7", "7.0", "x.0", "1.2.0"])[count % 5],
                "word": np.array(["True", "false", "2024-01-31", "2024-01-31T00:00:00"])[count % 4],
                "rare": [f"r{number}" for number in (count**2 % 11).tolist()],
            }
        )

    assert_agrees(engine, encoder(max_categories=4).fit(frame(1)), frame(3))


def test_text_is_cleaned_as_in_training_or_refused(engine):
    encoder = ss.OrdinalEncoder().fit(pd.DataFrame({"c": ["a b", "a b", "7", None]}))
    for text in " a b", "a b\t\n", "a\N{NO-BREAK SPACE}b", "\N{EM SPACE}a b", "  ":
        if engine.dialect == "onnx":
            with pytest.raises(EngineError, match="column 'c' has a value with spaces around it"):
                engine.run(encoder, pd.DataFrame({"c": [text]}))
        else:
            assert encoder.transform_one({"c": text}) != {"c": 1}
            assert_agrees(engine, encoder, pd.DataFrame({"c": [text]}))


def labels_of(frame, count):
    score = frame["heat"].fillna(0) / 30 + (frame["town"] == "Graz") - (frame["plan"] == "gold")
    return np.array(["low", "it's high", "middle"])[pd.qcut(score, count, labels=False)]


MODELS = {
    "binary": (lambda: ss.ScaledClassifier(ss.Preprocessor()), 2),
    "threshold": (
        lambda: ss.ScaledClassifier(ss.Preprocessor(), positive="it's high", threshold=0.2),
        2,
    ),
    "softmax": (lambda: ss.ScaledClassifier(ss.Preprocessor(), ss.SoftmaxRegression()), 3),
    "softmax of two": (lambda: ss.ScaledClassifier(ss.Preprocessor(), ss.SoftmaxRegression()), 2),
    "regression": (lambda: ss.ScaledRegressor(tables.KINDS[-1].make()), None),
    "unscaled": (
        lambda: ss.ScaledRegressor(
            ss.Preprocessor(numeric="passthrough"), ss.LinearRegression(learning_rate=1e-6)
        ),
        None,
    ),
}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_model_of_a_mixed_table(engine, name, method):
    (make, n_classes), learned = MODELS[name], table(203)
    target = labels_of(learned, n_classes) if n_classes else 5e6 + 1e3 * learned["heat"].fillna(0)
    model = getattr(make(), method)(learned, target)
    assert len(set(model.predict(new_table()))) > 1
    assert_agrees(engine, model, new_table())


@pytest.mark.parametrize(
    ("model", "labels"),
    [
        (ss.SingleLayer(), [False, True]),
        (ss.SoftmaxRegression(), [-1, 5, 20]),
        (ss.LinearRegression(), [0.5, 2.5]),
        (ss.ScaledClassifier(ss.StandardScaler(impute=True, clip=2)), [0.0, 1.0]),
        (ss.ScaledClassifier(ss.MinMaxScaler(columns=["signed"])), ["no", "yes"]),
        (ss.ScaledRegressor(ss.PowerTransformer()), [1.0, 9.0]),
        (ss.ScaledRegressor(ss.OneHotEncoder(columns=["tied"])), [1.0, 9.0]),
    ],
    ids=str,
)
def test_a_model_of_numbers(engine, model, labels):
    learned = numbers()[["signed", "tied"]]
    target = np.array(labels)[pd.qcut(learned["signed"].fillna(0.1), len(labels), labels=False)]
    assert_agrees(engine, model.fit(learned, target), numbers(seed=1)[["tied", "signed"]])


@pytest.mark.parametrize("n_classes", [2, 40])
def test_scores_far_from_zero_neither_overflow_nor_underflow(engine, n_classes):
    learned = pd.DataFrame({"x": np.linspace(-1, 1, 80)})
    model = ss.SoftmaxRegression().fit(learned, np.arange(80) * n_classes // 80)
    assert_agrees(engine, model, pd.DataFrame({"x": [-1e6, -800.0, 0.0, 800.0, 1e6]}))


def test_many_categories_in_a_model_and_as_codes(engine):
    learned = pd.DataFrame({"shop": [f"s{number % 150}" for number in range(600)]})
    rows = pd.DataFrame({"shop": ["s149", None, "new", "s3", "s0"]})
    assert_agrees(engine, ss.OrdinalEncoder().fit(learned), rows)
    model = ss.ScaledRegressor(ss.OneHotEncoder(max_categories=140))
    assert_agrees(engine, model.fit(learned, np.arange(600.0) % 150), rows)


def test_imported_scalers(engine):
    learned, rows = numbers()[["skewed", "signed", "tied"]], numbers(seed=1)
    source = river.StandardScaler()
    source.learn_many(learned.dropna().assign(tied=2.0))
    kinds = (
        sklearn.RobustScaler(),
        sklearn.PowerTransformer(),
        sklearn.QuantileTransformer(n_quantiles=9),
    )
    for scaler in ss.from_river(source), *(ss.from_sklearn(kind.fit(learned)) for kind in kinds):
        assert_agrees(engine, scaler, rows[list(learned)])


@pytest.mark.filterwarnings("ignore:X has feature names")
def test_a_model_of_a_frame_whose_scaler_learned_an_array(engine):
    learned = numbers()[["signed", "tied"]]
    scaler = ss.QuantileTransformer().fit(learned.to_numpy()).freeze()
    model = ss.ScaledRegressor(scaler).fit(learned, learned["tied"].fillna(0))
    assert_agrees(engine, model, learned)


def test_a_model_that_has_met_one_label(engine):
    rows = pd.DataFrame({"x": [1.0, 2.0, 4.0]})
    assert_agrees(engine, ss.ScaledClassifier().partial_fit(rows, ["a"] * 3), rows)


def test_the_power_of_tiny_values(engine):
    scaler = ss.PowerTransformer().fit(pd.DataFrame({"x": [-1, 0, 0, 0, 3]}))
    assert_agrees(engine, scaler, pd.DataFrame({"x": [1e-200, 0, -1e-170]}))


def test_a_thousand_columns(engine):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(4, 1000))).add_prefix("c")
    assert_agrees(engine, ss.ScaledRegressor().fit(frame, [1, 2, 3, 4]), frame)


def test_a_thousand_groups(engine):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"key": np.arange(4000) % 1000, "x": random.normal(size=4000)})
    rows = frame[:300].assign(key=random.integers(0, 1500, 300))
    assert_agrees(engine, ss.GroupedScaler(by="key").fit(frame), rows, ["key"])
