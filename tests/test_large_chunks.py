"""Bins, dates, hashes and the spool take shortcuts on many rows, which must change no result."""

import zlib
from collections import Counter
from contextlib import closing

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import streamscale as ss
from streamscale.encoders import date_reading, dates
from streamscale.models.training.spool import Spool

PARTS = ["year", "month", "day", "weekday", "hour", "minute"]


def slot_of(name, label, n_features):
    state = zlib.crc32(name.encode())
    for piece in label.split("*"):
        state = (state ^ zlib.crc32(piece.encode())) * 0x9E3779B1 % 2**32
    return state * n_features >> 32


@pytest.mark.parametrize("n_features", [3, 2**18])
def test_chunks_and_dicts_give_the_fixed_hash(n_features):
    cells = np.random.default_rng(0).choice(["x", "é", "a*b", "5%", "7", None], (300, 3))
    rows = [dict(zip("abc", own, strict=True)) for own in cells.tolist()]
    hasher = ss.FeatureHasher(n_features=n_features)
    matrix = hasher.transform(pa.Table.from_pylist(rows))
    for row, stored in zip(rows, matrix, strict=True):
        right = Counter(slot_of(name, x, n_features) for name, x in row.items() if x)
        assert dict(zip(stored.indices, stored.data, strict=True)) == right
        assert hasher.transform_one(row) == {f"#{slot}": n for slot, n in right.items()}


def test_a_remembered_cell_does_not_answer_for_an_equal_one():
    hasher = ss.FeatureHasher()
    for cell, label in [(1, "1"), (True, "true"), ("1", "1"), (1.0, "1"), (1, "1")]:
        assert hasher.transform_one({"a": cell}) == {f"#{slot_of('a', label, 2**18)}": 1.0}
    for cell, problem in [(1.5, "not a whole number"), ([1], "is no category")]:
        with pytest.raises(ss.DataError, match=problem):
            hasher.transform_one({"a": cell})


@pytest.mark.parametrize("seconds", [10**6, 10**9])
@pytest.mark.parametrize("as_text", [False, True])
def test_dates_are_read_in_pieces(seconds, as_text, monkeypatch):
    monkeypatch.setattr(dates, "_ROWS_AT_ONCE", 70)
    monkeypatch.setattr(date_reading, "_CELLS_AT_ONCE", 110)
    times = pd.Series(np.random.default_rng(0).integers(-seconds, seconds, 500).astype("M8[s]"))
    times[[3, 499]] = pd.NaT
    frame = pd.DataFrame({"ts": times.dt.strftime("%Y-%m-%dT%H:%M:%S") if as_text else times})
    encoder = ss.DatetimeEncoder(parts=[*PARTS, "seconds"])
    result = encoder.fit_transform(frame)
    for part in PARTS:
        assert result[f"ts.{part}"].equals(
            getattr(times.dt, part.replace("weekday", "day_of_week")).astype("Int64")
        )
    assert result["ts.seconds"].equals((times - pd.Timestamp(0)).dt.total_seconds())
    assert encoder.transform(frame[::-1]).equals(result[::-1])
    result.loc[0, "ts.hour"] = 1  # The columns are not copied, and must still be writable.


def test_a_bad_date_in_a_late_piece_is_named(monkeypatch):
    monkeypatch.setattr(date_reading, "_CELLS_AT_ONCE", 10)
    frame = pa.table({"ts": ["2031-03-09"] * 35 + ["2031-02-30"]})
    with pytest.raises(ss.DataError, match="'2031-02-30' is no date") as caught:
        ss.DatetimeEncoder(columns=["ts"]).fit_transform(frame)
    assert caught.value.row == 35


@pytest.mark.parametrize("n_bins", [5, 100])
def test_a_matrix_gets_the_bins_of_its_edges(n_bins):
    X = np.random.default_rng(0).standard_normal((40_000, 2)).round(2)
    bins = ss.KBinsDiscretizer(n_bins=n_bins).fit(X)
    pairs = zip(bins.bin_edges_, X.T, strict=True)
    right = np.column_stack([np.digitize(x, edges[1:-1]) for edges, x in pairs]).astype(float)
    X[7, 1] = right[7, 1] = np.nan
    np.testing.assert_array_equal(bins.transform(X), right, strict=True)
    np.testing.assert_array_equal(bins.transform(np.asfortranarray(X)), right, strict=True)
    with pytest.raises(ss.DataError, match="column 1, row 0: the value is infinity"):
        bins.transform(np.array([[0.0, np.inf]]))


def test_a_spool_of_float32_widens_for_float64(tmp_path):
    chunks = [np.array([[1, 2]], np.float32), np.array([[0.1, 3]]), np.array([[4, 5]], np.float32)]
    with closing(Spool(tmp_path)) as spool:
        for rows in chunks:
            spool.append(rows)
        assert np.vstack(list(spool.in_order())).tolist() == [[1, 2], [0.1, 3], [4, 5]]
