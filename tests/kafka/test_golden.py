"""State folders as each version of the position wrote them. Those files must never change.

Each was left after the first six records of `LOG`, or of `blank_log` if its name starts so.
"publish" was left after the first 400 of `READINGS`, and is large enough to have packed arrays.
"""

import datetime
import json
import shutil
import statistics
from pathlib import Path

import pandas as pd
import pytest

import streamscale as ss
from tests.kafka.support import offsets, position, process, records

GOLDEN = Path(__file__).parent / "golden"

ROWS = [{"user": i, "page": "home", "x": 1e9 + i * i / 4, "y": i % 3 == 0} for i in range(10)]
LOG = records([*ROWS[:2], None, b"?", *ROWS[2:]], partitions=2)
OPTIONS = {"topic": "events", "topic_id": "LXbtrFelS9en1iwC4RM2MQ", "skip_bad_records": True}
XS, YS = [{"x": row["x"]} for row in ROWS], [row["y"] for row in ROWS]

# In these folders, "a" has had only a missing word in partition 0, numbers in partition 1, and
# that word and then a number in partition 2.
AS = [None, 1, None, None, 4, 5, None, 7, 8, 9, 10, 11]
BLANK_CASES = {
    "blank-na": (ss.StandardScaler, "NA"),
    "blank-empty": (ss.StandardScaler, ""),
    "blank-table": (ss.Preprocessor, ""),
}


READINGS = [{"device": i % 130, "ts": 60 * i, "x": i * i % 17, "y": i / 4} for i in range(600)]


def live_scaler():
    inner = ss.StandardScaler(halflife=datetime.timedelta(hours=2))
    return ss.GroupedScaler(inner, by="device", time="ts", expire="30d")


def blank_log(word):
    rows = [{"a": word if a is None else a, "b": b, "c": "x"} for b, a in enumerate(AS)]
    return records(rows, partitions=3)


@pytest.fixture(params=["v1"])
def folders(request, tmp_path):
    return shutil.copytree(GOLDEN / request.param, tmp_path / "golden")


def test_learning_goes_on(folders):
    processor = process(folders / "learn", LOG, exclude="user", **OPTIONS)
    scaler, xs = processor.result(), [row["x"] for row in ROWS]
    assert processor.counts["records"] == 6
    assert scaler.n_samples_seen_.tolist() == [10]
    assert scaler.mean_[0] == pytest.approx(statistics.mean(xs), rel=1e-15)
    assert scaler.var_[0] == pytest.approx(statistics.pvariance(xs), rel=1e-13)
    after = position(folders / "learn" / "partition-1.json")
    assert after["counts"] == {"records": 5, "bad": 1, "tombstones": 0, "lost": 0}
    assert after["ignored"]["page"] == "partition 1, offset 3"


@pytest.mark.parametrize("name", BLANK_CASES)
def test_a_field_that_began_with_a_missing_word_goes_on_as_a_number(folders, name):
    kind, word = BLANK_CASES[name]
    log = blank_log(word)
    for stop in (6, 10, None):  # The later runs read what the earlier ones have written.
        scaler = process(folders / name, log[:stop], kind()).result()
    expected = kind().fit([{"a": a, "b": b} for a, b in zip(AS, range(12), strict=True)])
    row = {"a": 20, "b": 30}
    found = scaler.transform_one(row)
    assert {key: found[key] for key in row} == pytest.approx(expected.transform_one(row), 1e-13)


def test_training_goes_on(folders):
    options = OPTIONS | {"target": "y", "exclude": "user"}
    processor = process(folders / "train", LOG, ss.ScaledClassifier(), **options)
    assert processor.counts["records"] == 6
    expected = ss.ScaledClassifier().partial_fit(XS, YS)
    assert processor.result().w == pytest.approx(expected.w, rel=1e-12)


def test_training_from_a_saved_model_goes_on(folders):
    start = folders / "start.json"
    model = process(folders / "train-further", LOG, start, target="y", **OPTIONS).result()
    assert model.w == pytest.approx(ss.load(start).partial_fit(XS, YS).w, rel=1e-12)


def test_serving_goes_on(folders):
    sent = []
    options = OPTIONS | {"publish": lambda _, value: sent.append(json.loads(value)["user"])}
    process(folders / "serve", LOG, folders / "start.json", **options)
    assert sorted(sent) == [4, 5, 6, 7, 8, 9]
    assert offsets(folders / "serve") == {0: 6, 1: 6}


def test_learning_and_publishing_goes_on(folders):
    sent = []
    options = OPTIONS | {"publish": lambda _, value: sent.append(json.loads(value))}
    process(folders / "publish", records(READINGS), live_scaler(), closed="left", **options)
    expected = live_scaler().learn_transform(pd.DataFrame(READINGS), closed="left")[400:]
    pd.testing.assert_frame_equal(pd.DataFrame(sent, expected.index), expected, rtol=1e-12)


@pytest.mark.parametrize("name", ["learn/partition-0.json", "serve/partition-0.position"])
def test_a_newer_position_asks_for_an_upgrade(folders, name):
    path = folders / name
    path.write_text(json.dumps(json.loads(path.read_text()) | {"position": {"version": 2}}))
    serving = {"estimator": folders / "start.json", "publish": print} if "serve" in name else {}
    with pytest.raises(ss.DataError, match=r"version 2, which is newer .* upgrade streamscale"):
        process(path.parent, LOG, **OPTIONS, **serving)
