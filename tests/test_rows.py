"""A dict gives the same bits as a chunk of that one row, in every transformer and model."""

import copy
import math
from collections import OrderedDict
from contextlib import nullcontext
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streamscale as ss
from streamscale.containers.dicts import DictTable
from streamscale.estimator import Estimator
from streamscale.stats import categories
from tests.scalers.kinds import KINDS as SCALERS

NUMBERS = ["x", "y"]


def frozen(transformer):
    return transformer.fit(stream(7, 40)).freeze()


def of_numbers(make):
    return lambda: make().set_params(columns=NUMBERS)


def of_texts(kind, **options):
    return lambda: kind(columns=["town", "code", "flag"], **options)


def by_town(make, **options):
    return lambda: ss.GroupedScaler(make(), **{"by": "town", "columns": NUMBERS} | options)


def mixed(**options):
    return lambda: ss.Preprocessor([ss.OrdinalEncoder(columns=["code"])], **options)


TRANSFORMERS = [
    *(of_numbers(kind.make) for kind in SCALERS),
    of_numbers(lambda: ss.QuantileTransformer(output_distribution="normal", impute=True)),
    of_numbers(lambda: ss.StandardScaler(impute=True, clip=1)),
    *(
        of_texts(kind, **limits)
        for kind in (ss.OneHotEncoder, ss.OrdinalEncoder)
        for limits in ({}, {"max_categories": 3}, {"min_frequency": 2}, {"min_frequency": 0.1})
    ),
    of_texts(ss.OneHotEncoder, sparse_output=True, max_categories=None),
    of_texts(ss.OneHotEncoder, sparse_output=True, max_categories=7),
    by_town(ss.StandardScaler),
    by_town(ss.MinMaxScaler, by=["code", "flag"], unseen="error"),
    by_town(lambda: ss.StandardScaler(window_size=3, impute=True)),
    by_town(lambda: ss.StandardScaler(halflife=2)),
    by_town(ss.RobustScaler),
    by_town(lambda: ss.QuantileTransformer(output_distribution="normal")),
    mixed(),
    mixed(numeric="passthrough", categorical=ss.OneHotEncoder(sparse_output=True)),
    mixed(numeric=ss.GroupedScaler(by="town"), exclude=["flag"]),
    lambda: ss.Preprocessor([frozen(of_texts(ss.OneHotEncoder)())], numeric=ss.RobustScaler()),
]
MODELS = [
    lambda: ss.ScaledClassifier(mixed()()),
    lambda: ss.ScaledClassifier(mixed()(), freeze_after=30),
    lambda: ss.ScaledClassifier(frozen(mixed()())),
    lambda: ss.ScaledClassifier(mixed(numeric="passthrough")(), ss.SoftmaxRegression()),
    lambda: ss.ScaledRegressor(mixed(numeric=ss.GroupedScaler(by="town"))()),
    lambda: ss.ScaledRegressor(mixed(numeric=ss.QuantileTransformer(impute=True))()),
    lambda: ss.ScaledClassifier(
        mixed(numeric=ss.PowerTransformer())(), ss.SingleLayer(init="ones")
    ),
]
ODD = [None, math.nan, "", " t1 ", "NA", "7.0", 2.5, True, "1", ["a list"], math.inf, 1e200]


def stream(seed, size, dirt=0.0):
    """Return rows with many ties. A share of their cells, `dirt`, is odd or absent."""
    random, rows = np.random.default_rng(seed), []
    for index in range(size):
        row = {
            "x": round(random.lognormal(), 1) + 0.1,
            "town": f"t{random.geometric(0.2)}",
            "y": int(random.integers(1, 9)),
            "code": int(random.integers(7, 13)),
            "flag": bool(random.integers(2)),
            "user": f"u{index if index < 25 else random.integers(3)}",  # These are ids for a while.
            "late": None if index < 30 or seed % 2 else 1.5,
        }
        for name in list(row):
            if index and random.random() < dirt:
                row[name] = ODD[random.integers(len(ODD))]
            elif index and random.random() < dirt:
                del row[name]
        rows.append(row)
    return rows


def outcome(call, *arguments, **options):
    try:
        result = call(*arguments, **options)
    except ss.DataError:  # Of two faults in one row, the routes may name different ones.
        return "refused"
    if not isinstance(result, dict):
        return result
    # Adding 0 turns -0 into 0. Absent columns may come in any order.
    return {key: repr(x + 0 if isinstance(x, float) else x) for key, x in result.items()}


def as_chunks():
    return mock.patch.object(Estimator, "_plan_for", return_value=None)


def history(estimator, rows, weights, reads):
    """Return all that an estimator gives while it learns some rows, and once it is frozen."""
    is_model, results = hasattr(estimator, "predict"), []
    uses = "predict_proba_one", "predict_one", "transform_one"
    use = next(getattr(estimator, name) for name in uses if hasattr(estimator, name))
    for index, row in enumerate(rows):
        target = [int(index % 3 == 0)] if is_model else []
        results.append(outcome(estimator.learn_one, row, *target, w=weights[index % len(weights)]))
        if index % reads == 0:
            results += [outcome(use, one) for one in (row, rows[-index], OrderedDict(row))]
    results.append(estimator.to_dict())
    (estimator.scaler_ if is_model else estimator).freeze()
    return results + [outcome(use, row) for row in rows[-15:]]


@pytest.mark.filterwarnings("ignore:the model ignores a feature")
@pytest.mark.parametrize("make", TRANSFORMERS + MODELS, ids=lambda make: repr(make())[:120])
@given(
    seed=st.integers(0, 999),
    dirt=st.sampled_from([0.03, 0.0]),
    weights=st.sampled_from([[1.0], [1, 2, 0], [1, 0.5]]),
    reads=st.sampled_from([2, 1, 7]),
)
@settings(max_examples=settings().max_examples // 8)
def test_dicts_and_chunks_agree(make, seed, dirt, weights, reads):
    rows, results = stream(seed, 60, dirt), []
    for route in (nullcontext, as_chunks):
        with route():
            results.append(history(make(), rows, weights, reads))
    for direct, by_chunk in zip(*results, strict=True):
        assert direct == by_chunk


@pytest.mark.parametrize("make", TRANSFORMERS + MODELS, ids=lambda make: repr(make())[:120])
def test_ordinary_rows_are_never_made_into_tables(make):
    estimator, rows = make(), stream(1, 400)
    rows = [{name: row[name] for name in row if name != "late"} for row in rows]
    estimator.partial_fit(rows, [int(index % 3 == 0) for index in range(400)])
    if "Power" in repr(estimator) and not hasattr(estimator, "predict"):
        estimator.freeze()  # Its power is fitted anew after each row that it learns.
    with mock.patch("streamscale.containers.dispatch.DictTable", wraps=DictTable) as chunks:
        history(estimator, rows[-40:], [1.0], 1)
    assert chunks.call_count <= 4  # A model renews its mapping, and makes room in its history.


LABELS = st.sampled_from([*range(8, 13), 2.5, "a", "b", "007", True, False, None])


@given(
    cells=st.lists(LABELS, min_size=1, max_size=40) | st.lists(st.integers(7, 16), min_size=1),
    kind=st.sampled_from([ss.OrdinalEncoder, ss.OneHotEncoder]),
    most=st.sampled_from([None, 1, 2, 3, 6]),
    least=st.sampled_from([1, 2, 0.15]),
    reads=st.integers(1, 4),
)
@settings(max_examples=settings().max_examples * 3)
def test_the_kept_categories_follow_the_counts_row_by_row(cells, kind, most, least, reads):
    encoder = kind(max_categories=most, min_frequency=least)
    for index, cell in enumerate(cells):
        encoder.learn_one({"x": cell})
        if index % reads == 0:
            rows = [{"x": one} for one in [*cells[: index + 1], 1, "new"]]
            assert list(map(encoder.transform_one, rows)) == encoder.transform(rows)


def test_outputs_stand_where_their_inputs_stood():
    transformer = mixed()().fit(stream(1, 40))
    for row in stream(3, 3):
        for ordered in (row, dict(reversed(row.items()))):
            direct = list(transformer.transform_one(ordered))
            with as_chunks():
                assert direct == list(transformer.transform_one(ordered))


def test_a_nested_setting_counts_from_the_next_row_on():
    transformer = ss.Preprocessor(numeric=ss.GroupedScaler(ss.StandardScaler(), by="town"))
    transformer.fit([{"town": "a", "x": 2}, {"town": "a", "x": 6}])
    assert transformer.transform_one({"town": "a", "x": 8})["x"] == 2
    transformer.numeric.scaler.with_std = False
    assert transformer.transform_one({"town": "a", "x": 8})["x"] == 4


def test_a_dense_row_cannot_grow_past_the_limit():
    encoder = ss.OneHotEncoder(max_categories=None).fit([{"x": n} for n in range(9995)])
    for n in range(9995, 10_000):
        encoder.learn_one({"x": n})
        assert len(encoder.transform_one({"x": 0})) == n + 1
    encoder.learn_one({"x": 10_000})
    for _ in range(2):
        with pytest.raises(ss.DataError, match="dense result is 10,000"):
            encoder.transform_one({"x": 0})


@pytest.mark.parametrize("share_of_ids", [1.0, 0.5, 0.2])
def test_dicts_and_chunks_agree_past_the_limit_of_exact_counts(monkeypatch, share_of_ids):
    monkeypatch.setattr(categories, "MOST_CATEGORIES", 100)
    random = np.random.default_rng(0)
    is_id = random.random(900) < np.repeat([share_of_ids, 0.1], [600, 300])
    rows = [{"x": f"u{index if is_id[index] else -(index % 3)}"} for index in range(900)]
    start = ss.Preprocessor().fit(rows[:600])
    direct = history(copy.deepcopy(start), rows[600:], [3.0], 1)
    with as_chunks():
        assert direct == history(start, rows[600:], [3.0], 1)


@pytest.mark.parametrize("output", ["uniform", "normal"])
def test_ranks_of_a_thinned_sketch_agree_too(output):
    values = np.random.default_rng(0).lognormal(size=9000).round(3).tolist()
    rows = [{"x": value} for value in values]
    transformer = ss.QuantileTransformer(output_distribution=output).fit(rows[:8800])
    for row in rows[8800:]:
        transformer.learn_one(row)
        assert transformer.transform_one(row) == transformer.transform([row])[0]


@pytest.mark.parametrize("kind", SCALERS, ids=repr)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_small_arrays_give_the_same_bits_as_the_general_path(kind, dtype):
    chunks = np.random.default_rng(0).lognormal(size=(12, 40, 3)).astype(dtype) + 1000
    chunks[:3, :, 1] = chunks[5, 0] = np.nan
    chunks[7, 1, 2] = np.inf

    def results():
        scaler = kind.make()
        for index, X in enumerate(chunks):
            yield outcome(
                lambda rows: scaler.partial_fit(rows).to_dict(), X[: [40, 1, 8][index % 3]]
            )
            yield outcome(lambda rows: scaler.transform(rows).tobytes(), chunks[(index + 2) % 12])

    direct = list(results())
    with mock.patch("streamscale.scalers.base.is_small_array", return_value=False):
        assert direct == list(results())
    assert "refused" in direct


def narrowed_encoder():
    encoder = ss.OneHotEncoder().fit([{"a": "p", "b": "q"}]).set_params(columns=["a"])
    encoder.learn_one({"a": "p", "b": "r"})
    return encoder.to_dict()


def narrowed_grouped_model():
    model = ss.ScaledRegressor(ss.GroupedScaler(by="town", columns=NUMBERS))
    rows = [{name: row[name] for name in ("town", *NUMBERS)} for row in stream(1, 200)]
    model.partial_fit(rows, range(200)).scaler_.columns = ["x"]
    for row in rows[:5]:
        model.learn_one(row | {"y": 100}, 1)
    return model.to_dict()


def new_key_beside_groups():
    scaler = ss.GroupedScaler(by="t", columns=["x"]).fit([{"t": "a", "x": 1}])
    scaler.learn_one({"t": "a", "x": 2, "k": 0})
    return scaler.to_dict()


def step_replaced_in_its_list():
    transformer = ss.Preprocessor([ss.StandardScaler(columns=["x"])]).fit([{"x": 1}, {"x": 5}])
    transformer.transform_one({"x": 2})
    transformer.steps[0] = ss.MinMaxScaler(columns=["x"])
    return transformer.transform_one({"x": 2})


def keys_that_print_alike():
    return ss.OneHotEncoder().fit([{1: "p", "1": "p"}]).transform_one({1: "p", "1": "p"})


@pytest.mark.parametrize(
    "story",
    [
        narrowed_encoder,
        narrowed_grouped_model,
        new_key_beside_groups,
        step_replaced_in_its_list,
        keys_that_print_alike,
    ],
)
def test_dicts_and_chunks_agree_in_rare_uses(story):
    direct = story()
    with as_chunks():
        assert direct == story()
