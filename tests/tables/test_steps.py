"""The steps that make features: their values, and what they refuse."""

import datetime
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import preprocessing

import streamscale as ss
from tests.kafka.test_serving import serve

PARTS = ["year", "month", "day", "weekday", "hour", "minute", "seconds"]


def column(values):
    return np.array(values, float)[:, None]


def test_log_and_standard_give_the_known_values_and_come_back():
    chain, X = ss.Chain([ss.LogTransformer(), ss.StandardScaler()]), column([0, 9, 99, 999])
    result = chain.fit_transform(X)
    assert_allclose(result.ravel(), [-1.341641, -0.447214, 0.447214, 1.341641], atol=5e-7)
    assert_allclose(chain.inverse_transform(result), X, rtol=1e-14, atol=1e-15)


def test_clipping_to_the_quartiles():
    clipper = ss.Clipper(quantile_range=(25, 75))
    assert clipper.fit_transform(column([1, 2, 3, 4, 100])).ravel().tolist() == [2, 2, 3, 4, 4]
    assert clipper.bounds_.tolist() == [[2], [4]]


def test_eight_values_in_four_bins():
    bins = ss.KBinsDiscretizer(n_bins=4)
    assert bins.fit_transform(column(range(1, 9))).ravel().tolist() == [0, 0, 1, 1, 2, 2, 3, 3]
    assert bins.bin_edges_[0].tolist() == [1, 2.75, 4.5, 6.25, 8]


@pytest.mark.parametrize("n_bins", [4, 20])
@pytest.mark.parametrize("rest", ["above", "below", "both"])
@pytest.mark.parametrize("size", [100, 50_000])
def test_zeros_that_fill_nine_tenths_get_a_bin_of_their_own(n_bins, rest, size):
    others = np.random.default_rng(0).normal(size=size // 10)
    others = {"above": abs(others), "below": -abs(others), "both": others}[rest]
    values = np.append(np.zeros(size - len(others)), others)
    bins = ss.KBinsDiscretizer(n_bins=n_bins).fit_transform(column(values)).ravel().astype(int)
    assert np.bincount(bins).all()
    assert set(bins[values == 0]).isdisjoint(bins[values != 0])


@given(st.lists(st.integers(-3, 9), min_size=1, max_size=60), st.integers(2, 12))
def test_bins_rise_with_the_values_and_none_is_empty(values, n_bins):
    bins = ss.KBinsDiscretizer(n_bins=n_bins).fit_transform(column(sorted(values))).ravel()
    assert bins[0] == 0
    assert bins[-1] < n_bins
    assert set(np.diff(bins)) <= {0, 1}


def test_bins_are_those_of_scikit_learn():
    learned, probe = np.random.default_rng(1).lognormal(size=(2, 1000, 3))
    theirs = preprocessing.KBinsDiscretizer(20, encode="ordinal", quantile_method="linear")
    expected = theirs.fit(learned).transform(probe)
    assert_array_equal(ss.KBinsDiscretizer().fit(learned).transform(probe), expected)


def test_a_time_with_a_zone_goes_by_the_clock_as_written():
    row = ss.DatetimeEncoder().transform_one({"ts": "2031-03-09T17:30+09:00"})
    seconds = datetime.datetime(2031, 3, 9, 8, 30, tzinfo=datetime.UTC).timestamp()
    assert row == {"ts.month": 3, "ts.weekday": 6, "ts.hour": 17, "ts.seconds": seconds}


def expected_parts(moments):
    def parts(x):
        seconds = x.replace(tzinfo=x.tzinfo or datetime.UTC).timestamp()
        return x.year, x.month, x.day, x.weekday(), x.hour, x.minute, seconds

    return np.array([[np.nan] * 7 if x is None else parts(x) for x in moments], float)


ZONES = st.integers(-23, 27).map(lambda n: datetime.timezone(datetime.timedelta(minutes=30 * n)))
TIMES = st.datetimes(datetime.datetime(1900, 1, 1), datetime.datetime(2200, 1, 1))


@given(data=st.data())
def test_dates_give_one_answer_on_every_route(data, tmp_path_factory):
    zones = data.draw(st.sampled_from([st.none(), ZONES, st.none() | ZONES]))
    moment = st.builds(lambda time, zone: time.replace(tzinfo=zone), TIMES, zones)
    moments = data.draw(st.lists(moment | st.none(), min_size=1, max_size=6)) * 4
    texts = [x and x.isoformat(data.draw(st.sampled_from("T "))) for x in moments]
    encoder, folder = ss.DatetimeEncoder(parts=PARTS, columns=["ts"]), tmp_path_factory.mktemp("d")
    names, rows = [f"ts.{part}" for part in PARTS], [{"n": 0.5, "ts": text} for text in texts]
    frame = pl.DataFrame(rows, {"n": pl.Float64, "ts": pl.String})
    results = [
        pd.DataFrame(map(encoder.transform_one, rows)),
        pd.DataFrame(encoder.transform(rows)),
        pd.DataFrame(encoder.transform([{"ts": x} for x in moments])),
        encoder.transform(pd.DataFrame({"ts": pd.Series(moments, dtype=object)})),
        encoder.transform(frame).to_pandas(),
        pd.DataFrame(map(json.loads, serve(folder, rows, encoder.clone().fit(rows)))),
    ]
    for suffix, write in ("csv", frame.write_csv), ("jsonl", frame.write_ndjson):
        write(path := folder / f"in.{suffix}")
        ss.transform_file(encoder, path, folder / "out.parquet")
        results.append(pd.read_parquet(folder / "out.parquet"))
    for result in results:
        values = result.reindex(columns=names).astype(float).to_numpy()
        assert_allclose(values, expected_parts(moments), rtol=3e-16)


@pytest.mark.parametrize("zone", [None, "Asia/Kathmandu", "America/New_York"])
@pytest.mark.parametrize("unit", ["s", "ns"])
def test_typed_times_go_by_their_own_zone(zone, unit, tmp_path):
    times = pd.Series(pd.date_range("1969-10-20", periods=40, freq="61h", tz=zone, unit=unit))
    frame, encoder = times.mask(times.index == 3).to_frame("ts"), ss.DatetimeEncoder(parts=PARTS)
    expected = expected_parts([None if pd.isna(x) else x.to_pydatetime() for x in frame["ts"]])
    frame.to_parquet(tmp_path / "in.parquet")
    ss.scale_file(tmp_path / "in.parquet", tmp_path / "out.csv", encoder)
    for result in (
        encoder.transform(frame),
        encoder.transform(frame[:5]),
        encoder.transform(pa.table(frame)).to_pandas(),
        encoder.transform(pl.from_pandas(frame)).to_pandas(),
        pd.read_csv(tmp_path / "out.csv"),
    ):
        assert_array_equal(result.astype(float), expected[: len(result)])


@pytest.mark.parametrize("size", [1, 30])
@pytest.mark.parametrize(
    ("cell", "date_format", "message"),
    [
        ("03/09/2031", None, "ambiguous; pass --date-format '%d/%m/%Y' or .*'%m/%d/%Y'"),
        ("13.09.2031 17:30", None, "pass --date-format '%d.%m.%Y %H:%M' "),
        (1931000000000, None, "--date-format epoch_ms"),
        ("1701011512345", None, "--date-format epoch_ms"),
        ("17:30:00", None, "--date-format '%H:%M:%S' --date-parts hour"),
        (True, "epoch_s", "is no date of the form"),
        ("2031-02-30", None, "is no date"),
        (45000.5, None, "is no date"),
        ("30/02/2031", "%d/%m/%Y", "is no date of the form"),
        ("01/02/31", "%d/%m/%Y", "is no date of the form"),
        (1931000000000, "epoch_s", "is no date of the form"),
    ],
)
def test_a_date_that_cannot_be_read_is_refused_with_its_row(cell, date_format, message, size):
    encoder = ss.DatetimeEncoder(date_format=date_format, columns=["ts"])
    with pytest.raises(ss.DataError, match=f"column 'ts', row {size - 1}: .*{message}"):
        encoder.transform(pd.DataFrame({"ts": [None] * (size - 1) + [cell]}))
    with pytest.raises(ss.DataError, match=message):
        encoder.transform_one({"ts": cell})


def test_a_format_reads_every_day_of_four_years():
    days = pd.Series(pd.date_range("2027-01-01", "2030-12-31 23:00", freq="23h"))
    texts = [f"{x.month}/{x.day}/{x:%y} {x.hour}:00" for x in days]
    encoder = ss.DatetimeEncoder(parts=PARTS, date_format="%m/%d/%y %H:%M")
    result = encoder.transform(pd.DataFrame({"ts": texts}))
    assert_array_equal(result.astype(float), expected_parts([x.to_pydatetime() for x in days]))


@pytest.mark.parametrize(
    "make",
    [
        lambda: ss.DatetimeEncoder(parts=["week"]),
        lambda: ss.DatetimeEncoder(parts="hour"),
        lambda: ss.DatetimeEncoder(date_format="dd/mm/yyyy"),
        lambda: ss.DatetimeEncoder(date_format="%d/%M/%Y"),
        lambda: ss.DatetimeEncoder(date_format="%d/%m/%Y %H:%m"),
        lambda: ss.DatetimeEncoder(date_format="%d/%m/%Y %H:%M %p"),
        lambda: ss.KBinsDiscretizer(n_bins=1001),
        lambda: ss.FeatureHasher(n_features=2**23),
        lambda: ss.Clipper(quantile_range=(1, 101)),
        lambda: ss.Cross(columns=["a"]),
        lambda: ss.Chain([]),
        lambda: ss.Chain([preprocessing.StandardScaler()]),
        lambda: ss.Chain([ss.FeatureHasher(), ss.StandardScaler()]),
        lambda: ss.Preprocessor([ss.FeatureHasher(columns=["a"])], categorical=ss.FeatureHasher()),
    ],
)
def test_wrong_settings_are_refused(make):
    with pytest.raises(ss.SettingsError):
        make().validate()


def test_a_star_in_a_value_does_not_join_two_pairs():
    rows = [{"x": x, "y": y} for x, y in [("a*", "b"), ("a", "*b"), ("a%2A", "b"), ("a", None)]]
    cross = ss.Cross(columns=["x", "y"])
    labels = [row["x*y"] for row in cross.transform(rows)]
    assert labels == [cross.transform_one(row)["x*y"] for row in rows]
    assert len(set(labels)) == 4


def test_half_of_a_character_is_crossed_wherever_the_result_can_hold_it():
    row, cross = {"x": "cut \ud83d", "y": "b"}, ss.Cross(columns=["x", "y"])
    assert cross.transform([row]) == [cross.transform_one(row)] == [row | {"x*y": "cut \ud83d*b"}]
    assert ss.Cross().fit_transform([list(row.values())])[0, 2] == "cut \ud83d*b"
    with pytest.raises(ss.DataError, match=r"'\\ud83d' is only half of a character"):
        cross.transform(pd.DataFrame([row], dtype=object))


@pytest.mark.parametrize("step", [ss.Cross, ss.FeatureHasher])
def test_fractions_are_no_categories(step):
    frame = pd.DataFrame({"town": ["Graz"] * 99, "price": [1.0] * 98 + [2.5]})
    for use in (step(columns=[*frame]).fit, step(columns=[*frame]).transform):
        with pytest.raises(ss.DataError, match=r"'price', row 98: 2.5 .*--method bins:price"):
            use(frame)
    with pytest.raises(ss.DataError, match="bins:price"):
        step(columns=[*frame]).transform_one({"town": "Graz", "price": 2.5})


CELLS = st.sampled_from([None, 7, "7", 7.0, True, "a*b", "50%", "é", "x" * 200, " u1", "007"])


@given(
    st.lists(st.tuples(CELLS, CELLS, CELLS), min_size=1, max_size=9), st.sampled_from([2, 5, 64])
)
def test_a_hashed_cross_is_the_hash_of_its_label_on_every_route(cells, n_features):
    rows, names = [dict(zip("abc", row, strict=True)) for row in cells], [*"abc", "a*b"]
    cross = ss.Cross(columns=["a", "b"])
    hasher = ss.FeatureHasher(n_features=n_features, columns=names)
    expected = np.zeros((len(rows), n_features))
    for at, row in enumerate(cross.transform(rows)):
        for name, count in hasher.transform_one(row).items():
            expected[at, int(name[1:])] = count
    assert expected.sum() == len(rows) + sum(x is not None for row in cells for x in row)
    for matrix in (
        hasher.transform(cross.transform(rows)),
        ss.Chain([cross, hasher]).transform(rows),
    ):
        assert matrix.has_canonical_format
        assert_array_equal(matrix.toarray(), expected)


@given(st.lists(st.text("01e+-.:* TrueFALSé_\ud800", max_size=6) | st.integers(), max_size=30))
@example(
    ["True", "tRUE", "FALSE", "1e+2", "7.0", "-0", "a.0", "e.0", "x" * 256, "x" * 257, "", "\0"]
)
def test_one_dict_is_hashed_as_a_chunk_is(cells):
    hasher, rows = ss.FeatureHasher(columns=["é"]), [{"é": cell} for cell in cells]
    expected = [{f"#{slot}": 1.0 for slot in row.indices} for row in hasher.transform(rows)]
    for one in hasher, ss.FeatureHasher():
        assert list(map(one.transform_one, rows)) == expected


def test_similar_ids_collide_no_more_than_by_chance():
    size, ids = 2**16, np.arange(2**16)
    frame = pd.DataFrame({"id": ids, "a": ids // 256, "b": ids % 256})
    crossed = ss.Chain([ss.Cross(columns=["a", "b"]), ss.FeatureHasher(n_features=size)])
    for matrix in (
        ss.FeatureHasher(n_features=size).transform(frame[["id"]]),
        crossed.transform(frame[["a", "b"]]),
    ):
        assert np.count_nonzero(matrix.sum(axis=0)) / size > 1 - np.exp(-1) - 0.02


@pytest.mark.slow
def test_the_hash_is_the_same_in_another_process():
    code = "import streamscale as ss; print(ss.FeatureHasher().transform_one({'user': 'u17'}))"
    printed = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert printed.stdout.strip() == "{'#206860': 1.0}"


def test_clipping_does_not_erase_a_column_that_is_nearly_always_zero():
    values = column([0] * 995 + [50, 60, 70, 80, 90])
    clipper = ss.Clipper().fit(values)
    assert_array_equal(clipper.transform(values), values)
    assert clipper.transform_one({0: 70.0}) == {0: 70.0}
