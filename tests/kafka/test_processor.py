"""Batching, fields, bad records and checkpoints, with no broker."""

import datetime
import json
import math
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest

import streamscale as ss
from streamscale.kafka import Processor, Record, fields
from tests.kafka.support import (
    NAMES,
    assert_matches,
    events,
    labelled,
    merged,
    offsets,
    position,
    process,
    records,
)

each_batch_size = pytest.mark.parametrize("batch_size", [1, 7, 64, 5_000])

BAD = [
    (b"{oops", "is not JSON"),
    (b"", "is not JSON"),
    (b'{"a": 1} {"a": 2}', "is not JSON"),
    (b'{"id": "\xff"}', "not UTF-8"),
    (b"[" * 100_000, "is not JSON"),
    (b"[1, 2]", "is not an object"),
    (b"null", "is not an object"),
    (b'{"new": 1, "a": "3.5"}', "field 'a': '3.5' is not a number"),
    (b'{"a": true}', "field 'a': True is not a number"),
    (b'{"a": {"b": 1}}', "is not a number"),
    (b'{"a": Infinity}', "field 'a': the value is infinity"),
    (b'{"a": 1e999}', "infinity"),
    (b'{"a": 1' + b"0" * 400 + b"}", "too large"),
    (b'{"a": 1e200}', "field 'a': 1e+200 takes the variance"),
    (b'{"new": 1, "a": 1e200}', "past float64"),
]


@pytest.mark.parametrize(("bad", "problem"), BAD, ids=[repr(bad[:24]) for bad, _ in BAD])
def test_a_bad_record_stops_the_run_just_before_it_or_is_skipped(state, bad, problem):
    rows, X = events(300)
    log = records([*rows[:149], None, bad, None, *rows[149:]])
    for _ in range(2):
        with pytest.raises(ss.DataError, match=r"^partition 0, offset 150: ") as caught:
            process(state, log, batch_size=100)
        assert problem in str(caught.value)
        assert offsets(state) == {0: 150}
        assert_matches(merged(state), X[:149])
    assert process(state, log, skip_bad_records=True).counts["bad"] == 1
    assert_matches(merged(state), X)
    counts = position(state / "partition-0.json")["counts"]
    assert counts == {"records": 300, "bad": 1, "tombstones": 2, "lost": 0}


def test_a_bad_record_costs_other_partitions_nothing_and_cannot_be_passed_over(state):
    log = records([{"a": 1}, {"a": 2}, b"?", {"a": 3}, {"a": 4}, {"a": 5}], partitions=2)
    with Processor(ss.StandardScaler(), state) as processor:
        for record in log:
            processor.add(record)
        with pytest.raises(ss.DataError):
            processor.checkpoint()
        with pytest.raises(ss.SettingsError, match="has stopped"):
            processor.add(Record(0, 3, b'{"a": 6}'))
    assert offsets(state) == {0: 1, 1: 3}
    assert merged(state).mean_.tolist() == [2.75]


@each_batch_size
def test_the_features_depend_on_neither_batches_nor_restarts(tmp_path, batch_size, caplog):
    values = [
        {"id": "x", "n": i, "ok": True, "at": "2024-01-01", "geo": {"lat": 1.5}, "user": i}
        | {"gappy": [None, math.nan, 4, 8.0][i % 4], "note": math.nan if i % 2 else "text"}
        | ({"late": i} if i >= 190 else {})
        for i in range(200)
    ]
    log, options = records(values), {"batch_size": batch_size, "exclude": "user"}
    for stop in (1, 100, 195, 200):
        scaler = process(tmp_path, log[:stop], **options).result()
    assert scaler.summary()[["count", "missing", "mean"]].T.to_dict("list") == {
        "n": [200, 0, pytest.approx(99.5, rel=1e-15)],
        "gappy": [100, 100, pytest.approx(6, rel=1e-15)],
        "late": [10, 190, pytest.approx(194.5, rel=1e-15)],
    }
    assert "Features (from partition 0, offset 190): 'late'" in caplog.text


@each_batch_size
def test_a_field_that_turns_from_text_to_numbers_is_never_silent(state, batch_size, caplog):
    log = records([{"a": "1", "b": 0}] * 100 + [{"a": 2, "b": 0}] * 100)
    process(state, log[:100])
    with pytest.raises(ss.DataError, match=r"offset 100: field 'a' .* at partition 0, offset 0"):
        process(state, log, batch_size=batch_size)
    summary = process(state, log, batch_size=batch_size, skip_bad_records=True).result().summary()
    assert summary.loc["a", ["count", "missing"]].tolist() == [100, 100]
    assert "'a': some records have a number here and some do not" in caplog.text


def test_a_field_that_is_text_in_only_one_partition_is_never_silent(state, caplog):
    process(state, records([{"a": "1"}, {"a": 2}] * 3, partitions=2))
    assert "'a': some records have a number here and some do not" in caplog.text


def test_named_features_take_booleans_and_an_absent_one_is_reported(state, caplog):
    log = records([{"ok": True, "n": 1}, {"ok": False, "n": "x"}])
    scaler = process(state, log, ss.StandardScaler(columns=["ok", "typo"])).result()
    assert scaler.mean_[0] == 0.5
    assert "no record has had a number in 'typo'" in caplog.text


def test_records_without_numbers_are_reported(state, caplog):
    assert process(state, records([{"data": {"a": 1}}, {}])).counts["records"] == 2
    assert "no record has had a number in a top-level field" in caplog.text


def test_endless_new_fields_are_refused_even_when_skipping(state, monkeypatch):
    monkeypatch.setattr(fields, "MOST_FIELDS", 20)
    with pytest.raises(ss.SettingsError, match="more than 20 different fields"):
        process(state, records([{f"k{i}": 1} for i in range(30)]), skip_bad_records=True)


@pytest.mark.parametrize("kind", [ss.MinMaxScaler, ss.RobustScaler])
def test_other_scalers_merge_from_the_folder_with_an_empty_partition(state, kind):
    rows, X = events(200)
    with Processor(kind(), state) as processor:
        assert processor.start(7) is None
        for record in records(rows, partitions=3):
            processor.add(record)
    assert len(list(state.iterdir())) == 4
    assert_matches(merged(state), X)


def test_a_batch_ends_by_size_or_by_age_and_checkpoints_by_time(state, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    with Processor(ss.StandardScaler(), state, batch_size=3) as processor:
        for record in records(events(4)[0]):
            processor.add(record)
        for now[0], used, saved in (0.4, 3, {}), (0.6, 4, {}), (5.1, 4, {0: 4}):
            processor.tick()
            assert (processor.counts["records"], offsets(state)) == (used, saved)


def test_a_stale_reader_does_not_set_a_checkpoint_back(state):
    rows, X = events(100)
    with Processor(ss.StandardScaler(), state) as stale:
        for record in records(rows[:30]):
            stale.add(record)
        process(state, records(rows))
    assert_matches(merged(state), X)


def test_the_owner_mends_a_checkpoint_that_was_set_back(state):
    rows, X = events(100)
    process(state, records(rows[:30]))
    old = (state / "partition-0.json").read_bytes()
    with Processor(ss.StandardScaler(), state) as owner:
        for record in records(rows):
            owner.add(record)
        owner.checkpoint()
        (state / "partition-0.json").write_bytes(old)
    assert_matches(merged(state), X)


@pytest.mark.parametrize(
    ("estimator", "options", "difference"),
    [
        (ss.MinMaxScaler(), {}, "class='StandardScaler'"),
        (ss.StandardScaler(ddof=1), {}, "ddof=0"),
        (ss.StandardScaler(columns=["a"]), {}, "columns=None"),
        (ss.StandardScaler(), {"exclude": ["a"]}, "exclude=[]"),
        (ss.StandardScaler(), {"topic": "other"}, "topic=''"),
        (ss.ScaledClassifier(), {"target": "y"}, "target=None"),
    ],
)
def test_settings_that_differ_from_any_checkpoints_are_refused(
    state, estimator, options, difference
):
    process(state, records(events(4)[0]))
    with pytest.raises(ss.SettingsError, match="was made with") as caught:
        process(state, [], estimator, **options)
    assert difference in str(caught.value)


@pytest.mark.parametrize(
    "other",
    [
        ss.ScaledClassifier(layer=ss.SingleLayer(l2=0.1)),
        ss.ScaledClassifier(ss.MaxAbsScaler()),
        ss.ScaledClassifier(freeze_after=5),
    ],
    ids=repr,
)
def test_a_models_settings_are_compared_by_meaning(state, other):
    log = records(labelled(20)[0])
    process(state, log[:10], ss.ScaledClassifier(), target="label")
    process(state, log, ss.ScaledClassifier(ss.StandardScaler(), ss.SingleLayer()), target="label")
    with pytest.raises(ss.SettingsError, match="was made with"):
        process(state, log, other, target="label")


@pytest.mark.parametrize("settings", [{"halflife": 10}, {"window_size": 10}], ids=repr)
def test_a_scaler_that_forgets_takes_one_partition_only(state, settings):
    rows, X = events(100)
    for stop in (50, 100):
        scaler = process(state, records(rows[:stop]), ss.StandardScaler(**settings)).result()
    assert scaler.var_.tolist() == ss.StandardScaler(**settings).fit(X).var_.tolist()
    with pytest.raises(ss.SettingsError, match="cannot be spread over 2 partitions"):
        process(state, [Record(1, 0, b"{}")], ss.StandardScaler(**settings))


def test_a_scaler_that_has_learned_is_refused_as_it_would_count_in_each_partition(state):
    with pytest.raises(ss.SettingsError, match="must be new"):
        Processor(ss.StandardScaler().fit([{"a": 1}]), state)


@pytest.mark.parametrize(
    "damage",
    [('"offsets"', '"x"'), ('"0": 4', '"0": -4'), ('"0": 4', ""), ('"position"', '"x"'), ("}", "")],
)
def test_a_damaged_checkpoint_is_an_error_and_is_left_alone(state, damage):
    process(state, records(events(4)[0]))
    path = state / "partition-0.json"
    path.write_text(text := path.read_text().replace(*damage))
    with pytest.raises(ss.DataError, match=r"partition-0\.json is (damaged|no checkpoint)"):
        process(state, records(events(8)[0]))
    assert path.read_text() == text


def test_a_merged_scaler_left_in_the_folder_is_reported(state, caplog):
    process(state, records(events(4)[0])).result().save(state / "all.json")
    assert process(state, []).result().n_samples_seen_[0] == 4
    assert "all.json is no checkpoint" in caplog.text


def test_a_decoder_refuses_a_record_by_value_error_and_any_other_error_loses_nothing(state):
    log = [Record(0, offset, text) for offset, text in enumerate(["1", "x", "3", "5"])]

    def failing(text):
        if text == "5":
            raise ConnectionError("the schema registry is down")
        return {"n": int(text)}

    with pytest.raises(ConnectionError):
        process(state, log, decoder=failing, skip_bad_records=True)
    processor = process(state, log, decoder=lambda text: {"n": int(text)}, skip_bad_records=True)
    assert processor.result().summary().loc["n", ["count", "mean"]].tolist() == [3, 3]


@each_batch_size
def test_training_gives_the_weights_of_the_good_rows_in_order(state, batch_size):
    rows, X, y = labelled(400)
    bad = [rows[0] | {"label": label} for label in (None, "maybe", 1, [1])] + [{"a": 1}]
    log, problems = records([*rows[:200], *bad, *rows[200:]], partitions=3), []
    options = {"target": "label", "on_bad_record": lambda _, problem: problems.append(problem)}
    for stop in (150, None):
        processor = process(
            state, log[:stop], ss.ScaledClassifier(), batch_size=batch_size, **options
        )
    expected = ss.ScaledClassifier().partial_fit(pd.DataFrame(X, columns=NAMES), y)
    assert processor.result().w.tolist() == expected.w.tolist()
    assert ["'label'" in problem for problem in problems] == [True] * 5


def test_a_trainer_that_stops_resumes_every_partition_where_it_was(state):
    rows, X, y = labelled(100)
    log = records([*rows[:50], b"?", *rows[50:]], partitions=3)
    with pytest.raises(ss.DataError, match="partition 2, offset 16"):
        process(state, log, ss.ScaledClassifier(), target="label")
    model = process(state, log, ss.ScaledClassifier(), target="label", skip_bad_records=True)
    expected = ss.ScaledClassifier().partial_fit(pd.DataFrame(X, columns=NAMES), y)
    assert model.result().w.tolist() == expected.w.tolist()


@pytest.mark.parametrize(
    "labels", [(0, 1), (False, True), (0.5, 2.5), ("2024-01-01", "2025-01-01")]
)
def test_labels_keep_their_type_and_the_first_records_need_no_feature(state, labels):
    rows = [{"y": labels[0]}] + [{"a": i % 2, "y": labels[i % 2]} for i in range(200)]
    model = process(state, records(rows), ss.ScaledClassifier(), target="y", batch_size=64).result()
    assert repr(model.predict([{"a": 0}, {"a": 1}]).tolist()) == repr(list(labels))


def test_training_goes_on_from_a_saved_model_with_its_features(state):
    rows, X, y = labelled(200)
    frame = pd.DataFrame(X, columns=NAMES)
    start = ss.ScaledClassifier().partial_fit(frame[:100], y[:100])
    log = records([row | {"extra": 1} for row in rows[100:]])
    for stop in (50, None):
        model = process(state, log[:stop], start, target="label").result()
    assert model.w.tolist() == ss.ScaledClassifier().partial_fit(frame, y).w.tolist()


def serve(folder, values, estimator, **options):
    sent = []
    process(folder, records(values), estimator, publish=lambda _, v: sent.append(v), **options)
    return sent


def test_serving_changes_only_the_features(state):
    scaler = ss.StandardScaler().fit([{"a": 0, "b": 0}, {"a": 2, "b": 4}])
    rest = (
        rb'"price": 0.10000000000000000001, "id": 9007199254740993, "in": {"x": [1.50, NaN]}, '
        + '"text": "é\\ud800"}'.encode()
    )
    values = [b'{"b": 6e0, "a": 1, ' + rest, None, b'{"a": NaN}', b'{"a": null, "b": 2}']
    assert serve(state, values, scaler) == [
        b'{"b": 2.0, "a": 0.0, ' + rest,
        b'{"a": null}',
        b'{"a": null, "b": 0.0}',
    ]
    assert not list(state.glob("*.json"))


def test_a_model_is_served_and_records_that_it_cannot_take_are_bad(state):
    rows, _, y = labelled(100)
    model, problems = ss.ScaledClassifier().fit(pd.DataFrame(rows)[NAMES], y), []
    bad = [{"z": 1}, {"a": 1, "prediction": 0}, {"a": "1"}]
    sent = serve(
        state, bad + rows, model, on_bad_record=lambda _, problem: problems.append(problem)
    )
    served = pd.DataFrame(map(json.loads, sent))
    assert served.drop(columns=["prediction", "probability"]).equals(pd.DataFrame(rows))
    assert served["prediction"].tolist() == model.predict(rows).tolist()
    np.testing.assert_allclose(served["probability"], model.predict_proba(rows)[:, 1], rtol=1e-12)
    assert len(problems) == 3


def test_other_values_than_jsons_need_an_encoder(state):
    scaler, day = ss.MaxAbsScaler().fit([{"a": 4}]), datetime.date(2024, 1, 1)
    options = {"decoder": lambda _: {"a": 1, "day": day}, "skip_bad_records": True}
    with pytest.raises(ss.SettingsError, match="pass an encoder"):
        serve(state, [b""], scaler, **options)
    assert serve(state, [b""], scaler, encoder=dict, **options) == [{"a": 0.25, "day": day}]


def test_no_position_is_saved_until_its_output_is_safe(state):
    def flush():
        raise ConnectionError

    with pytest.raises(ConnectionError):
        serve(state, [{"a": 1}], ss.StandardScaler().fit([{"a": 1}]), flush=flush)
    assert offsets(state) == {}


def test_drift_is_told_once_when_it_begins_and_when_it_ends(state, caplog):
    scaler = ss.StandardScaler(columns=NAMES).fit(events(5_000)[0])
    rows = events(8_000, seed=1)[0]
    rows[2_000:6_000] = [row | {"a": row["a"] + 3} for row in rows[2_000:6_000]]
    serve(state, rows, scaler, batch_size=500, checkpoint_seconds=600)
    begins, ends = [message for message in caplog.messages if "drift" in message]
    assert begins.startswith("the input has drifted in 'a', over the last 2,000 records")
    assert ends == "The input no longer drifts"


def test_only_the_consumer_needs_the_kafka_client(state):
    script = f"""
import sys; sys.modules["confluent_kafka"] = None
import streamscale as ss, streamscale.kafka as kafka
with kafka.Processor(ss.StandardScaler(), {str(state)!r}) as processor:
    processor.add(kafka.Record(0, 0, b'{{"a": 1}}'))
kafka.Consumer(ss.StandardScaler(), topic="t", group="g", state_dir="s")
"""
    said = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert 'pip install ".[kafka]"' in said
    assert offsets(state) == {0: 1}
