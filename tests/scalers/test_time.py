"""Half-lives and windows in event time, and groups that expire."""

import datetime as dt
import itertools
import pickle
import time
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from river import linear_model
from river.compose import Select
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import streamscale as ss
from streamscale.stats import time_window
from tests.kinds import COPIES
from tests.scalers.streams import MEMORIES, START, VALUES, Memory, readings, values_in

DAY = 86_400
THREE = [{"ts": f"2024-01-31T0{hour}:00", "x": x} for hour, x in [(0, 10), (1, 20), (3, 40)]]
FADING, WINDOW = Memory(halflife="4s"), Memory(window_size="5s")
EXPIRING = Memory(by_group=True, expire="9s")
TIMED = [FADING, WINDOW, EXPIRING, Memory(window_size="5s", by_group=True)]


def hourly(**settings):
    return ss.StandardScaler(halflife="1h", time="ts", **settings)


def beats(*pairs):
    return [{"device": device, "ts": START + ts, "a": float(ts)} for device, ts in pairs]


def devices_of(scaler):
    return list(scaler.summary().index.unique(0))


@pytest.mark.parametrize("rows", list(itertools.permutations(THREE)))
def test_a_halflife_in_time_takes_rows_and_merges_in_any_order(rows):
    one_by_one = hourly()
    for row in rows:
        one_by_one.learn_one(row)
    for scaler in (hourly().fit(rows), one_by_one, ss.merge(hourly().fit([row]) for row in rows)):
        assert_allclose([scaler.mean_, scaler.var_], [[370 / 11], [13800 / 121]], rtol=1e-14)
        assert scaler.n_samples_seen_ == 1.375


@pytest.mark.parametrize(("window_size", "mean"), [("150min", 30), ("2h", 40)])
def test_a_row_as_old_as_the_window_is_long_has_left_it(window_size, mean):
    assert ss.StandardScaler(window_size=window_size, time="ts").fit(THREE).mean_ == mean


@pytest.mark.parametrize(
    ("make", "expected"),
    [(ss.MinMaxScaler, 0.5), (ss.MeanNormalizer, 0), (ss.MaxAbsScaler, 0.75)],
)
def test_the_other_scalers_take_a_window_in_time(make, expected):
    scaler = make(window_size="150min", time="ts").fit(THREE)
    assert scaler.transform([{"x": 30}]) == [{"x": expected}]


@pytest.mark.parametrize("by_group", [False, True])
@pytest.mark.parametrize("order", [1, -1])
def test_a_gap_of_5000_halflives_leaves_only_the_newer_rows(by_group, order):
    make = Memory(halflife="1s", by_group=by_group).make
    old = [{"device": "p", "ts": START, "a": a, "b": a} for a in (1e6, 3e6)]
    new = [{"device": "p", "ts": START + 5000, "a": a, "b": None} for a in (1.0, 3.0)]
    first, second = [old, new][::order]
    online, probe = make(), [{"device": "p", "a": 5.0, "b": 5e6}]
    assert np.isfinite(values_in(online.learn_transform(first + second))[1:, 0]).all()
    for scaler in (online, make().fit(first).merge(make().fit(second))):
        for one in (scaler, ss.from_dict(scaler.to_dict())):
            assert one.transform(probe) == [{"device": "p", "a": 3, "b": 3}]
            assert one.summary()["mean"].tolist() == [2, 2e6]


@pytest.mark.parametrize("by_group", [False, True])
def test_parts_of_a_stream_merge_to_exact_arithmetic(by_group):
    memory = Memory(halflife="4s", by_group=by_group)
    rows = readings(60, offset=1e12, gaps=0.2, is_late=True)
    past = [past for past in memory.pasts(rows) if past[-1]["device"] == "p" or not by_group][-1]
    column, parts = memory.column(past, "a"), [memory.make().fit(rows[n::3]) for n in range(3)]
    for order in itertools.permutations(parts):
        (result,) = ss.merge(order).transform([{"device": "p", "a": 1e12 + 2}])
        assert result["a"] == pytest.approx((10**12 + 2 - column.mean) / column.std, rel=1e-12)


@pytest.mark.parametrize("memory", [one for one in MEMORIES[6:] if one.halflife != "4s"], ids=repr)
def test_groups_that_need_their_order_merge_only_if_none_is_shared(memory):
    rows = readings(80, gaps=0.1)
    past, future = rows[:60], rows[60:]
    sides = [[row for row in past if (row["device"] == "p") == is_p] for is_p in (True, False)]
    ours, theirs = (memory.make().fit(side) for side in sides)
    with pytest.raises(ss.DataError, match=r"share a group, such as .*'p'"):
        ours.merge(memory.make().fit(sides[0]))
    merged = ours.merge(theirs)
    both = pd.concat([ours.summary(), theirs.summary()])
    assert merged.summary().sort_index().equals(both.sort_index())
    if not memory.expire:  # Otherwise each part had a clock of its own.
        results = ss.from_dict(merged.to_dict()).learn_transform(future)
        assert_allclose(values_in(results), memory.expected(rows)[60:], rtol=1e-12, atol=1e-12)


def test_windows_in_time_without_groups_do_not_merge():
    with pytest.raises(ss.DataError, match="cannot be merged"):
        WINDOW.make().fit(readings(3)).merge(WINDOW.make().fit(readings(3)))


@pytest.mark.parametrize("memory", TIMED, ids=repr)
def test_sample_weights_count_and_a_row_of_weight_0_does_not_move_the_time(memory):
    rows = [row | {"device": "p", "w": 0.5 + n % 3} for n, row in enumerate(readings(12, 3))]
    column = memory.column([*memory.pasts(rows)][-1], "a")
    rows.insert(5, rows[5] | {"ts": START + DAY, "w": 0})
    chunked, one_by_one = memory.make().fit(rows, None, [row["w"] for row in rows]), memory.make()
    for row in rows:
        one_by_one.learn_one(row, w=row["w"])
    for scaler in (chunked, one_by_one):
        found = scaler.summary().iloc[0][["count", "mean", "std"]]
        assert_allclose(found, np.float64([column.weight, column.mean, column.std]), rtol=1e-12)


def test_a_group_expires_only_after_more_than_its_limit():
    scaler = EXPIRING.make().partial_fit(beats(("gone", 0), ("p", 1), ("p", 9)))
    assert devices_of(scaler) == ["gone", "p"]
    assert scaler.transform_one({"device": "gone", "a": 7.0})["a"] == 7
    scaler.learn_one(*beats(("p", 10)))
    assert devices_of(scaler) == ["p"]
    assert "gone" not in str(scaler.to_dict())
    assert b"gone" not in pickle.dumps(scaler)
    probe, pooled = {"device": "gone", "a": 7.0}, 2 / np.std([0, 1, 9, 10])
    assert scaler.transform_one(probe)["a"] == pytest.approx(pooled)
    assert scaler.transform([probe])[0]["a"] == pytest.approx(pooled)
    with pytest.raises(ss.DataError, match="gone"):
        scaler.set_params(unseen="error").transform([probe])


@pytest.mark.parametrize("make", [ss.StandardScaler, ss.RobustScaler])
def test_a_group_starts_afresh_also_in_a_column_that_its_row_lacks(make):
    scaler = ss.GroupedScaler(make(), by="device", expire="9s", time="ts")
    scaler.fit([row | {"b": 5.0} for row in beats(("p", 0), ("p", 1))])
    scaler.learn_one(*beats(("p", 20)))
    for one in (scaler, ss.from_dict(scaler.to_dict())):
        assert one.summary()["count"].tolist() == [1, 0]


def test_drift_does_not_take_the_rows_of_expired_groups_for_new_ones():
    scaler = EXPIRING.make().fit(readings(200))
    assert not scaler.drift(scaler)["drifted"].any()


def test_a_file_that_is_sorted_by_group_gives_what_one_in_order_of_time_does():
    frame = pd.DataFrame(readings(200))
    by_time = EXPIRING.make().learn_transform(frame)
    by_group = EXPIRING.make().learn_transform(frame.sort_values("device", kind="stable"))
    assert_array_equal(by_group.sort_index()[VALUES], by_time[VALUES])


@pytest.mark.parametrize("memory", [MEMORIES[-5], MEMORIES[-3]], ids=repr)
def test_the_memory_of_expired_groups_is_used_again(memory):
    def learn(start, stop):
        for step in range(start, stop):
            devices = np.arange(200) + 200 * step
            chunk = {"device": devices, "ts": START + 4 * step, "a": 1.0, "b": 2.0}
            scaler.learn_transform(pd.DataFrame(chunk))
        return tracemalloc.get_traced_memory()[0]

    scaler = memory.make()
    learn(0, 10)
    tracemalloc.start()
    try:
        early, late = learn(10, 20), learn(20, 70)
    finally:
        tracemalloc.stop()
    assert late < 2 * early  # It would be six times as much.
    assert len(devices_of(scaler)) == 600


MOMENTS = [dt.datetime(2024, 1, 31, 17, 30, 1, 250_000) + dt.timedelta(hours=n) for n in (0, 1, 3)]
IN_UTC = [moment.replace(tzinfo=dt.UTC) for moment in MOMENTS]
IN_TOKYO = [moment.astimezone(dt.timezone(dt.timedelta(hours=9))) for moment in IN_UTC]
SECONDS = [moment.timestamp() for moment in IN_UTC]
SPELLINGS = {
    "datetimes": (MOMENTS, "s"),
    "with a zone": (IN_TOKYO, "s"),
    "with and without a zone": ([IN_TOKYO[0], MOMENTS[1], IN_UTC[2]], "s"),
    "without and with a zone": ([MOMENTS[0], IN_TOKYO[1], IN_UTC[2]], "s"),
    "pandas": (list(map(pd.Timestamp, IN_TOKYO)), "s"),
    "numpy": ([np.datetime64(moment, "ns") for moment in MOMENTS], "s"),
    "ISO": ([moment.isoformat() for moment in MOMENTS], "s"),
    "ISO with a zone": ([moment.isoformat() for moment in IN_TOKYO], "s"),
    "ISO with Z": ([f"{moment.isoformat()}Z" for moment in MOMENTS], "s"),
    "ISO with nanoseconds": ([f"{moment}999" for moment in MOMENTS], "s"),
    "mixed text": ([f" {MOMENTS[0]} UTC", str(IN_TOKYO[1]), str(SECONDS[2])], "s"),
    "seconds": (SECONDS, "s"),
    "seconds as text": (list(map(str, SECONDS)), "s"),
    "decimals": (list(map(Decimal, SECONDS)), "s"),
    "ms": ([int(x * 1000) for x in SECONDS], "ms"),
    "unsigned us": ([np.uint64(x * 10**6) for x in SECONDS], "us"),
    "ns": ([int(x * 1000) * 10**6 + 999 for x in SECONDS], "ns"),
    "ns as text": ([str(int(x * 1000) * 10**6 + 999) for x in SECONDS], "ns"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_of_a_time_gives_one_answer(spelling):
    times, unit = SPELLINGS[spelling]
    rows = [{"ts": ts, "x": x} for ts, x in zip(times, (10, 20, 40), strict=True)]
    frame, one_by_one = pd.DataFrame(rows), hourly(time_unit=unit)
    assert [one_by_one.learn_transform(row)["ts"] for row in rows] == times
    chunks = [rows, frame]
    if not spelling.startswith(("with and", "without and")):  # A typed column has one zone.
        chunks += [pa.table(frame), pl.from_pandas(frame), frame.astype({"ts": "category"})]
    for scaler in [one_by_one, *(hourly(time_unit=unit).fit(chunk) for chunk in chunks)]:
        assert scaler.to_dict()["state"]["last_time"] == [SECONDS[-1] * 10**6]
        assert scaler.mean_ == pytest.approx(370 / 11, rel=1e-14)


@pytest.mark.parametrize("spell", [lambda day: day, str])
def test_a_date_is_its_midnight(spell):
    rows = [{"ts": spell(dt.date(1970, 1, day)), "x": 1} for day in (2, 3)]
    for chunk in (rows, rows[1:], pl.DataFrame(rows)):
        assert hourly().fit(chunk).to_dict()["state"]["last_time"] == [2 * DAY * 10**6]


def test_an_array_may_hold_the_time_only_for_a_grouped_scaler():
    X = np.array([[0.0, 10, 7], [3600, 20, 7], [10800, 40, 7]])
    scaler = ss.StandardScaler(window_size="150min", time=0)
    result = ss.GroupedScaler(scaler, by=2).learn_transform(X)
    assert_array_equal(result, [[0, np.nan, 7], [3600, 1, 7], [10800, 1, 7]])
    with pytest.raises(ss.DataError, match="has no names; pass a frame or dicts"):
        scaler.learn_transform(X)


def assert_refused(memory, change, message):
    rows = [row | {"device": "p"} for row in readings(20)]
    scaler, calm = (memory.make().fit(rows[:10]) for _ in range(2))
    scaler.learn_transform(rows[10]), calm.learn_transform(rows[10])
    bad = {key: value for key, value in (rows[13] | change).items() if value is not ...}
    for learn in (scaler.learn_transform, scaler.partial_fit):
        with pytest.raises(ss.DataError, match=f"row 2: .*{message}"):
            learn([*rows[11:13], bad, rows[14] | {"device": "new"}])
    for learn in (scaler.learn_transform, scaler.learn_one):
        with pytest.raises(ss.DataError, match=message):
            learn(bad)
    assert scaler.to_dict() == calm.to_dict()
    assert_array_equal(*(values_in(one.learn_transform(rows[11:])) for one in (scaler, calm)))


@pytest.mark.parametrize("memory", [FADING, TIMED[-1], EXPIRING], ids=repr)
@pytest.mark.parametrize(
    ("ts", "message"),
    [
        *((ts, "missing; give every row a time") for ts in (..., None, np.nan, pd.NaT, "", "NA")),
        *((ts, "no time; write times as in") for ts in ("31/01/2024", True, [1], dt.time(3))),
        (np.timedelta64(5, "s"), "no time; write times as in"),
        ("2099-01-01", "more than a week after .*; correct it"),
        (dt.date(9999, 12, 31), "not a time between .*; correct it"),
        ("9999-12-31", "not a time between .*; correct it"),
        (START * 1000, "give it with --time-unit or time_unit="),
        (np.inf, "not a time between"),
    ],
    ids=str,
)
def test_a_bad_time_names_its_place_and_remedy_and_changes_nothing(memory, ts, message):
    assert_refused(memory, {"ts": ts}, message)


@pytest.mark.parametrize("memory", [WINDOW, TIMED[-1]], ids=repr)
def test_a_window_refuses_a_row_out_of_order(memory):
    assert_refused(memory, {"ts": START - 1}, "2023-11-14T22:13:19Z is before .*; sort them")


@pytest.mark.parametrize("unit", ["s", "ns"])
def test_a_timestamp_past_the_year_9999_is_refused(unit):
    table = pa.table({"ts": pa.array([START, START * 1000], pa.timestamp("s")), "x": [1, 2]})
    for chunk in (table, table.to_pandas()):
        with pytest.raises(ss.DataError, match=r"row 1: .*not a time between .*; correct it"):
            hourly(time_unit=unit).fit(chunk)


def test_a_full_window_is_refused():
    scaler = ss.StandardScaler(window_size="1h", time="ts")
    frame = pd.DataFrame({"ts": START, "x": np.arange(time_window.MOST_ROWS + 1.0)})
    with pytest.raises(ss.DataError, match=r"row 1,?000,?000: .*is full; shorten window_size"):
        scaler.partial_fit(frame)
    assert scaler.to_dict() == scaler.clone().to_dict()


def test_too_many_values_in_all_windows_are_refused(monkeypatch):
    monkeypatch.setattr(time_window, "MOST_VALUES", 100)
    scaler = TIMED[-1].make().partial_fit(beats(("p", 0)))
    before = scaler.to_dict()
    with pytest.raises(ss.DataError, match=r"row \d+: all windows together .*; shorten"):
        scaler.learn_transform(pd.DataFrame(beats(*((n % 50, 1) for n in range(2000)))))
    assert scaler.to_dict() == before


def test_the_future_ends_a_week_after_the_present_or_the_stream():
    def learned(*days):
        return hourly().fit([{"ts": time.time() + day * DAY, "x": day} for day in days])

    assert learned(-1000, 6.9, 13.8).data_max_ == 13.8
    assert learned(3600, 3606).data_max_ == 3606
    for days in [(0, 7.1), (6, 13.1), (3700,)]:
        with pytest.raises(ss.DataError, match=f"row {len(days) - 1}: .*more than a week"):
            learned(*days)


@pytest.mark.parametrize("ts", [20240131, "20240131", 20240131173000])
def test_a_packed_date_is_not_taken_for_seconds(ts):
    with pytest.raises(ss.DataError, match=r"looks like a date.*write dates as in 2024-01-31"):
        hourly().learn_one({"ts": ts, "x": 1})


def test_seconds_of_the_present_are_not_taken_for_a_packed_date(monkeypatch):
    monkeypatch.setattr(time, "time_ns", lambda: 1_905_051_212 * 10**9)  # This is in 2030.
    assert hourly().fit([{"ts": 1_905_051_212, "x": 1}]).mean_ == 1


@pytest.mark.parametrize(
    ("scaler", "message"),
    [
        (ss.StandardScaler(halflife="1h"), "name its column with --time or time="),
        (ss.MinMaxScaler(window_size="1h"), "name its column with --time or time="),
        (ss.GroupedScaler(by="x", expire="1h"), "name its column with --time or time="),
        (ss.StandardScaler(window_size=60, time="ts"), "a plain number counts rows"),
        (ss.StandardScaler(halflife="1M", time="ts"), "such as '90s'"),
        (ss.StandardScaler(halflife="0s", time="ts"), "above 0"),
        (ss.GroupedScaler(by="x", expire=60, time="ts"), "such as '90s'"),
        (ss.StandardScaler(time_unit="ms"), "name it with --time"),
        (hourly(time_unit="h"), "time_unit must be one of"),
        (hourly(columns=["ts", "x"]), "is the time, so it cannot be scaled"),
        (ss.GroupedScaler(hourly(), by="ts"), "cannot be a key"),
        (ss.GroupedScaler(hourly(), by="x", time="other"), "set it on just one"),
        (ss.StandardScaler(halflife="1h", time="Ts"), "'Ts'.*'ts'"),
        (ss.GroupedScaler(by="x", expire="1h", time="Ts"), "'Ts'.*'ts'"),
    ],
    ids=str,
)
def test_settings_that_cannot_work_are_refused(scaler, message):
    for learn in (scaler.fit, scaler.learn_transform):
        with pytest.raises(ss.StreamscaleError, match=message):
            learn(pd.DataFrame(THREE))


@pytest.mark.parametrize(
    "duration",
    [
        "1h30min",
        "1.5h",
        "5400 s",
        dt.timedelta(minutes=90),
        pd.Timedelta("90min"),
        np.timedelta64(90, "m"),
    ],
    ids=repr,
)
@pytest.mark.parametrize("way", COPIES)
def test_every_spelling_of_a_duration_is_saved_and_merges(duration, way, tmp_path):
    def make(length):
        inner = ss.StandardScaler(halflife=length, time="ts")
        return ss.GroupedScaler(inner, by="k", expire=length)

    rows = [row | {"k": "p"} for row in THREE]
    scaler = COPIES[way](make(duration).fit(rows[:1]), tmp_path).partial_fit(rows[1:2])
    assert scaler.summary()["count"].item() == pytest.approx(1 + 0.5 ** (2 / 3))
    assert devices_of(scaler.merge(make("90min").fit([rows[1] | {"k": "q"}]))) == ["p", "q"]


@pytest.mark.parametrize("memory", [FADING, EXPIRING], ids=repr)
@pytest.mark.parametrize("spell", [int, lambda ts: str(np.datetime64(ts, "s"))], ids=["s", "ISO"])
class TestInsideOthers:
    @pytest.fixture
    def frame(self, spell):
        return pd.DataFrame([row | {"ts": spell(row["ts"])} for row in readings(40)])

    def test_a_preprocessor_passes_the_time_through(self, memory, frame):
        expected = memory.make().fit_transform(frame)[["ts", *VALUES]]
        by_kind = ss.Preprocessor(numeric=memory.make().set_params(columns=None))
        for unfitted in (ss.Preprocessor([memory.make()]), by_kind):
            one_by_one = unfitted.clone()
            for row in frame.to_dict("records"):
                one_by_one.learn_one(row)
            for fitted in (unfitted.fit(frame), ss.from_dict(one_by_one.to_dict())):
                pd.testing.assert_frame_equal(fitted.transform(frame)[list(expected)], expected)

    def test_a_model_gives_the_time_no_weight(self, memory, frame):
        X, y = frame if memory.by_group else frame.drop(columns="device"), frame["a"] > 0
        scaler = memory.make().set_params(columns=None)
        one_by_one = ss.ScaledClassifier(scaler.clone())
        for row, label in zip(X.to_dict("records"), y, strict=True):
            one_by_one.predict_one(row), one_by_one.learn_one(row, label)
        for model in (ss.ScaledClassifier(scaler.clone()).fit(X, y), one_by_one):
            assert list(model.summary().index.intersection(list(frame))) in (VALUES, VALUES[::-1])
            assert model.scaler_.summary().equals(scaler.fit(X).summary())
            assert_array_equal(model.predict(X.drop(columns="ts")), model.predict(X))

    def test_pipelines_of_river_and_scikit_learn(self, memory, frame):
        expected = memory.make().fit(frame)
        chain = make_pipeline(memory.make(), FunctionTransformer(lambda X: X[VALUES]))
        assert clone(chain).fit_transform(frame).equals(expected.transform(frame)[VALUES])
        model = (scaler := memory.make()) | Select(*VALUES) | linear_model.LogisticRegression()
        for row in frame.to_dict("records"):
            model.predict_one(row), model.learn_one(row, row["a"] > 0)
        assert scaler.summary().equals(expected.summary())
