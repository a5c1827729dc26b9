"""Arrays of three or more dimensions, and named Series."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import streamscale as ss
from tests.scalers.kinds import for_kinds


@for_kinds()
@pytest.mark.parametrize("shape", [(6, 5, 3), (2, 4, 5, 3)], ids=str)
def test_features_are_on_the_last_axis(kind, shape):
    batch = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    scaler, rows = kind.make().fit(batch), batch.reshape(-1, 3)
    expected = kind.make().fit(rows).to_dict()
    expected["state"]["n_axes"] = len(shape)
    assert scaler.to_dict() == expected
    result = scaler.transform(batch)
    assert (result.shape, result.dtype) == (shape, np.float32)
    assert_array_equal(result.reshape(-1, 3), scaler.transform(rows))
    assert scaler.inverse_transform(result).shape == shape
    assert scaler.drift(batch)["count"].tolist() == [len(rows)] * 3


def test_a_weight_is_that_of_a_whole_sequence():
    batch = np.arange(12.0).reshape(2, 3, 2)
    scaler = ss.StandardScaler().fit(batch, sample_weight=[1, 3])
    assert_allclose(scaler.mean_, np.average(batch.mean(axis=1), axis=0, weights=[1, 3]))


@for_kinds()
@pytest.mark.parametrize(
    "series",
    [pd.Series([1.0, 2.0, 9.0], [7, 8, 9], name="x"), pl.Series("x", [1.0, 2.0, 9.0])],
    ids=["pandas", "polars"],
)
def test_a_named_series_is_one_column(kind, series):
    scaler = kind.make().fit(series)
    result = scaler.transform(series)
    assert (type(result), result.name, *scaler.feature_names_in_) == (type(series), "x", "x")
    assert_array_equal(result, kind.make().fit_transform(series.to_frame())["x"])
    assert list(getattr(result, "index", [7, 8, 9])) == [7, 8, 9]


@pytest.mark.parametrize("index", [[0, 1], ["ann", "bo"]], ids=str)
def test_a_row_of_a_frame_is_not_taken_for_a_column(index):
    frame = pd.DataFrame({"x": [1.0, 2.0], "y": [3.0, 5.0]}, index)
    with pytest.raises(ss.DataError, match=r"could be a row or a column.*to_dict"):
        ss.StandardScaler().partial_fit(frame.iloc[0])
    assert ss.StandardScaler().fit(frame.rename_axis("name")["y"]).mean_ == 4
