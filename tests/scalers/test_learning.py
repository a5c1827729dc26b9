"""What every scaler promises about learning."""

from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import streamscale as ss
from streamscale.stats import quantiles, turns
from tests.exact import assert_exact
from tests.scalers.kinds import for_kinds
from tests.scalers.routes import NAN, routes_of, sample, scaled


@for_kinds()
def test_every_route_gives_the_batch_result(kind):
    rows = sample(60).to_numpy() + np.array([0, 1e15, 0])
    for learn in routes_of(kind):
        scaler = learn(kind.make, np.split(rows, [1, 1, 8, 41]))
        assert_exact(scaler, kind.columns(rows))
        assert_allclose(scaled(scaler, rows), kind.expected(rows, rows), rtol=1e-13, atol=1e-13)


@for_kinds(forgets=True)
def test_a_scaler_that_forgets_gives_the_same_bits_for_any_chunking(kind):
    rows = sample(60).to_numpy()
    expected = kind.make().fit(rows).transform(rows)
    for learn in routes_of(kind):
        scaler = learn(kind.make, np.split(rows, [1, 1, 8, 41]))
        assert_array_equal(scaled(scaler, rows), expected)


@for_kinds()
def test_fit_starts_afresh(kind):
    used = kind.make().fit(sample(seed=1).rename(columns={"a": "old"}))
    assert used.fit(sample()).to_dict() == kind.make().partial_fit(sample()).to_dict()


@for_kinds()
@pytest.mark.parametrize("dtype", ["float32", "float16", "uint8", "int64", "bool", ">f8", object])
def test_arithmetic_is_float64_whatever_comes_in(kind, dtype):
    rows = np.array([[250, 1], [251, 0], [251, 7], [0, 9]]).astype(dtype)
    wide = rows.astype(np.float64)
    scaler, reference = kind.make().fit(rows), kind.make().fit(wide)
    assert_allclose(scaler.summary(), reference.summary(), rtol=1e-15)
    result = scaler.transform(rows)
    assert result.dtype == (np.float32 if dtype == "float32" else np.float64)
    assert_array_equal(result, scaler.transform(wide).astype(result.dtype))


@for_kinds()
def test_a_row_takes_any_kind_of_number(kind):
    scaler, reference = kind.make(), kind.make()
    for value in (True, 2, np.uint8(3), np.float32(4.5), Decimal("5.5"), Fraction(13, 2)):
        scaler.learn_one({"a": value})
        reference.learn_one({"a": float(value)})
    assert scaler.to_dict() == reference.to_dict()


@for_kinds()
def test_learning_matches_features_by_name(kind):
    frame = sample()
    straight = kind.make().partial_fit(frame[:20]).partial_fit(frame[20:])
    shuffled = kind.make().partial_fit(frame[:20]).partial_fit(frame[20:][["c", "a", "b"]])
    straight.learn_one({"a": 1.0, "b": 1e9, "c": 0.0})
    shuffled.learn_one({"b": 1e9, "c": 0.0, "a": 1.0})
    pd.testing.assert_frame_equal(shuffled.summary(), straight.summary(), rtol=1e-13, atol=0)


@for_kinds()
def test_a_new_name_starts_a_column_and_an_absent_one_is_missing(kind):
    rows = [{"a": 1}, {"a": 3, "b": 10}, {"b": 20}, {}, {"c": 5}]
    table = [[1, NAN, NAN], [3, 10, NAN], [NAN, 20, NAN], [NAN] * 3, [NAN, NAN, 5]]
    one_by_one, in_frames = kind.make(), kind.make()
    for row in rows:
        one_by_one.learn_one(row)
        in_frames.partial_fit(pd.DataFrame([row]))
    for scaler in (one_by_one, in_frames, kind.make().fit(rows)):
        assert scaler.feature_names_in_.tolist() == ["a", "b", "c"]
        assert_exact(scaler, kind.columns(table))


@for_kinds()
@pytest.mark.parametrize("method", ["partial_fit", "transform", "inverse_transform"])
def test_an_unnamed_array_must_have_the_right_width(kind, method):
    scaler = kind.make().fit(sample())
    with pytest.raises(ss.DataError, match=r"2 features.*expecting 3"):
        getattr(scaler, method)(np.ones((4, 2)))


@for_kinds()
@pytest.mark.parametrize("gap", [NAN, None, pd.NA], ids=repr)
def test_missing_values_are_skipped_and_counted(kind, gap):
    rows = [{"a": 1.0, "b": 2.0}, {"a": gap, "b": 5.0}, {"a": 3.0, "b": 6.0}]
    reference = kind.make().fit([[1, 2], [NAN, 5], [3, 6]])
    one_by_one = kind.make()
    for row in rows:
        one_by_one.learn_one(row)
    for scaler in (one_by_one, kind.make().fit(rows)):
        assert scaler.n_missing_.tolist() == [1, 0]
        assert_allclose(scaler.summary(), reference.summary(), rtol=1e-13)
        assert list(scaler.transform_one(rows[1])) == ["b"]
        assert np.isnan(scaler.transform(rows)[1]["a"])


@for_kinds()
def test_a_masked_value_is_missing_whatever_it_hides(kind):
    masked = np.ma.array([[1.0], [np.inf], [3.0]], mask=[[False], [True], [False]])
    scaler = kind.make().fit(masked)
    assert scaler.to_dict() == kind.make().fit([[1.0], [NAN], [3.0]]).to_dict()
    assert np.isnan(scaler.transform(masked)).ravel().tolist() == [False, True, False]


@for_kinds()
@pytest.mark.parametrize("bad", [np.inf, -np.inf, "7", b"7", [1], 1j, 10**400, 1e200], ids=type)
def test_a_refused_update_names_its_place_and_changes_nothing(kind, bad):
    scaler = kind.make().fit(sample())
    before = scaler.to_dict()
    rows = [{"new": 1.0, "a": 1.0, "b": 2.0, "c": 3.0} for _ in range(4)]
    rows[2]["b"] = bad
    for chunk in (rows, pd.DataFrame(rows, dtype=object)):
        for learn in (scaler.partial_fit, scaler.fit):
            with pytest.raises(ss.DataError, match="column 'b', row 2"):
                learn(chunk)
    with pytest.raises(ss.DataError, match="column 'b'"):
        scaler.learn_one(rows[2])
    assert scaler.to_dict() == before


@pytest.mark.parametrize(
    ("make", "module", "kernel"),
    [
        (ss.RobustScaler, quantiles, "_learn_column"),
        (lambda: ss.StandardScaler(window_size=30), turns, "_learn_rows"),
        (lambda: ss.StandardScaler(halflife=30), turns, "_learn_rows"),
    ],
    ids=["robust", "window", "decay"],
)
def test_an_interrupt_during_a_kernel_changes_nothing(make, module, kernel, monkeypatch):
    scaler, real = make().fit(sample()), getattr(module, kernel)

    def interrupted(*arguments):
        real(*arguments)
        raise KeyboardInterrupt  # Python sees a signal as soon as compiled code returns.

    with monkeypatch.context() as patch:
        patch.setattr(module, kernel, interrupted)
        with pytest.raises(KeyboardInterrupt):
            scaler.partial_fit(sample(9, seed=1))
    assert scaler.to_dict() == make().fit(sample()).to_dict()
    assert scaler.summary().equals(make().fit(sample()).summary())


@for_kinds()
def test_a_refused_first_update_leaves_the_scaler_unfitted(kind):
    scaler = kind.make()
    with pytest.raises(ss.DataError):
        scaler.partial_fit([[1.0, np.inf]])
    with pytest.raises(ss.DataError):
        scaler.learn_one({"a": 1.0, "b": np.inf})
    assert scaler.to_dict() == kind.make().to_dict()
    assert scaler.partial_fit(sample()).to_dict() == kind.make().fit(sample()).to_dict()


@for_kinds()
@pytest.mark.parametrize("weight", [-1.0, NAN, np.inf])
def test_a_bad_weight_is_refused(kind, weight):
    scaler = kind.make().fit(sample())
    before = scaler.to_dict()
    with pytest.raises(ss.DataError, match=r"row 1.*weight"):
        scaler.partial_fit(sample(3), sample_weight=[1, weight, 1])
    with pytest.raises(ss.DataError, match="weight"):
        scaler.learn_one({"a": 1.0}, w=weight)
    with pytest.raises(ss.DataError, match="each of 3 samples"):
        scaler.partial_fit(sample(3), sample_weight=[1, 1])
    with pytest.raises(ss.DataError, match="row 2: '1' is not a number"):
        scaler.partial_fit(sample(3), sample_weight=[1, 1, "1"])
    with pytest.raises(ss.DataError, match="weights do not form"):
        scaler.partial_fit(sample(2), sample_weight=[1, [1, 1]])
    assert scaler.to_dict() == before


@for_kinds(takes_weights=False)
@pytest.mark.parametrize("weight", [0.5, 1_000_001])
def test_a_scaler_that_counts_rows_refuses_other_weights(kind, weight):
    scaler = kind.make().fit(sample())
    before = scaler.to_dict()
    with pytest.raises(ss.DataError, match=r"row 1.*whole number up to 1,000,000"):
        scaler.partial_fit(sample(3), sample_weight=[1, weight, 1])
    with pytest.raises(ss.DataError, match="whole number"):
        scaler.learn_one({"a": 1.0}, w=weight)
    assert scaler.to_dict() == before


@for_kinds()
def test_a_row_of_weight_zero_changes_nothing(kind):
    for learn in routes_of(kind):
        weighted = learn(kind.make, [[[1.0], [-1e30], [NAN], [3.0]]], [[1, 0, 0, 1]])
        plain = learn(kind.make, [[[1.0], [3.0]]])
        assert_allclose(weighted.summary(), plain.summary(), rtol=1e-13)


@for_kinds()
def test_partial_fit_ignores_an_empty_chunk_and_fit_refuses_one(kind):
    scaler = kind.make().fit(sample())
    before = scaler.to_dict()
    for chunk in (sample(0), np.empty((0, 3)), []):
        scaler.partial_fit(chunk)
        with pytest.raises(ss.DataError, match="0 sample"):
            scaler.fit(chunk)
    assert scaler.to_dict() == before


@for_kinds()
def test_partial_fit_ignores_a_weightless_chunk_and_fit_refuses_one(kind):
    scaler = kind.make().fit(sample())
    before = scaler.to_dict()
    scaler.partial_fit(sample(2).assign(new=1.0), sample_weight=[0, 0])
    scaler.learn_one({"new": 1.0}, w=0)
    with pytest.raises(ss.DataError, match="weight is zero"):
        scaler.fit(sample(2), sample_weight=[0, 0])
    assert scaler.to_dict() == before


@for_kinds(forgets=False)
def test_the_summary_has_a_row_for_each_feature(kind):
    frame = sample().mask(np.eye(40, 3, dtype=bool))
    summary = kind.make().fit(frame).summary()
    assert summary.index.tolist() == ["a", "b", "c"]
    expected = {
        "count": frame.count(),
        "missing": frame.isna().sum(),
        "mean": frame.mean(),
        "std": (frame - frame.min()).std(ddof=0),
        "min": frame.min(),
        "max": frame.max(),
    }
    assert_allclose(summary[list(expected)], pd.DataFrame(expected), rtol=1e-13)
