"""Learning and publishing at once: each record is scaled by the records up to it."""

import datetime
import json
import math
import statistics

import numpy as np
import pandas as pd
import pytest

import streamscale as ss
from streamscale.cli.run import run
from streamscale.kafka import Processor, Record, folder
from streamscale.kafka.records import UnpublishedError
from tests.kafka.support import by_device, offsets, position, process, readings, records

XS = [{"x": x} for x in (1, 2, 3, 10)]
ZS = [None, 1, 1.224744871391589, 1.697056274847714]


def published(state, log, scaler=None, sent=None, **options):
    sent = [] if sent is None else sent
    process(state, log, scaler, publish=lambda _, value: sent.append(json.loads(value)), **options)
    return sent


def column(rows, name="x"):
    return [row[name] for row in rows]


def fading(halflife="1h", time="ts", **settings):
    return ss.GroupedScaler(
        ss.StandardScaler(halflife=halflife), by="device", time=time, **settings
    )


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ZS),
        ({"closed": "left"}, [None, None, 3, 9.797958971132712]),
        ({"min_periods": 4}, [None, None, None, ZS[3]]),
    ],
)
def test_a_record_is_scaled_by_those_up_to_it(state, options, expected):
    assert column(published(state, records(XS), **options)) == pytest.approx(expected, abs=1e-14)


@pytest.mark.parametrize("batch_size", [1, 7, 5_000])
def test_batches_restarts_and_bad_records_change_no_value(state, batch_size):
    rows = readings(120)
    bad = [{"ts": None}, {"ts": "soon"}, {"ts": "2099-01-01"}, {"x": "hot"}, {"device": None}]
    mixed = [*rows[:40], *(rows[40] | fault for fault in bad), *rows[40:]]
    log, sent, problems = by_device(mixed), [], []
    options = {"batch_size": batch_size, "on_bad_record": lambda _, text: problems.append(text)}
    for stop in (30, 77, None):
        published(state, log[:stop], fading(datetime.timedelta(minutes=5)), sent, **options)
    frame = pd.DataFrame(rows)
    expected = fading("5min", columns=["x", "y"]).learn_transform(frame)
    actual = pd.DataFrame(sorted(sent, key=lambda row: row["ts"]))
    pd.testing.assert_frame_equal(actual, expected, check_exact=True)
    causes = "time is missing", "is no time", "more than a week", "not a number", "without a key"
    assert all(cause in problem for cause, problem in zip(causes, problems, strict=True))


def test_a_record_out_of_order_stops_a_window_after_those_before_it(state):
    rows = [
        x | {"ts": ts} for x, ts in zip([*XS[:3], {"x": 99}, XS[3]], [1, 2, 4, 3, 5], strict=True)
    ]
    scaler, sent = ss.StandardScaler(window_size=np.timedelta64(1, "h"), time="ts"), []
    with pytest.raises(ss.DataError, match=r"offset 3: its time .* --skip-bad-records"):
        published(state, records(rows), scaler, sent)
    assert offsets(state) == {0: 3}
    published(state, records(rows), scaler, sent, skip_bad_records=True)
    assert column(sent) == pytest.approx(ZS, abs=1e-14)


@pytest.mark.parametrize("refused", range(4))
def test_a_record_that_the_broker_refuses_is_learned_once(state, refused):
    sent = []

    def publish(record, value):
        if record.offset == refused:
            error = UnpublishedError("it is too large")
            error.record = record
            raise error
        sent.append(json.loads(value)["x"])

    with pytest.raises(ss.DataError, match=f"offset {refused}: it is too large"):
        process(state, records(XS), publish=publish)
    assert ss.load(state / "partition-0.json").step.rows == refused
    processor = process(state, records(XS), publish=publish, accept_mostly_bad=True)
    assert sent == pytest.approx(ZS[:refused] + ZS[refused + 1 :], abs=1e-14)
    assert processor.result().n_samples_seen_.tolist() == [4]


def test_a_record_that_cannot_be_encoded_is_not_learned(state):
    def encoder(row):
        if "odd" in row:
            raise ss.DataError("it is odd")
        return json.dumps(row)

    log = records([*XS[:2], {"x": 99, "odd": None}, *XS[2:]])
    sent = published(state, log, encoder=encoder, skip_bad_records=True)
    assert column(sent) == pytest.approx(ZS, abs=1e-14)


def test_fields_come_and_go_and_a_field_of_0_and_1_is_a_number(state, tmp_path):
    rows = [{"id": "a"}, {"on": 0, "x": 2}, {"x": 4}, {"on": 1, "x": None, "id": "b"}]
    expected = [{"id": "a"}, {"on": None, "x": None}, {"x": 1}, {"on": 1, "x": None, "id": "b"}]
    assert published(state, records(rows)) == expected
    assert run(["merge", str(state / "partition-0.json"), "-o", str(tmp_path / "all.json")]) == 0
    assert ss.load(tmp_path / "all.json").feature_names_in_.tolist() == ["on", "x"]


def test_an_imputed_field_is_added_and_a_record_without_any_feature_is_bad(state):
    rows = [{"x": 1, "y": 1}, {"x": 3, "y": 3}, {"x": 2}]
    scaler = ss.StandardScaler(impute=True, columns=["x", "y"])
    assert published(state, records(rows), scaler)[2] == {"x": 0, "y": 0}
    with pytest.raises(ss.DataError, match="offset 4: it has none of the features"):
        published(state, records([*rows, rows[0], {"X": 2}]), scaler)


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_change_events_keep_their_shape_and_a_deletion_passes(state, is_wrapped):
    def event(after, kind="int32"):
        if not is_wrapped:
            return {"after": after}
        x = {"type": kind, "optional": True, "field": "x"}
        struct = {"type": "struct", "field": "after", "fields": [x]}
        return {"schema": {"type": "struct", "fields": [struct]}, "payload": {"after": after}}

    afters = [{"d": "a", "x": 1}, None, {"d": "a", "x": 3}, {"d": "b", "x": 1}, None, None]
    log = [Record(at // 3, at, json.dumps(event(x)).encode()) for at, x in enumerate(afters)]
    scaler = ss.GroupedScaler(by="payload.after.d" if is_wrapped else "after.d")
    scaled = [x and x | {"x": 1 if x["x"] == 3 else None} for x in afters]
    assert published(state, log, scaler) == [event(x, "double" if x else "int32") for x in scaled]


@pytest.mark.parametrize("publishes", [True, False])
def test_a_key_in_two_partitions_stops_every_run(state, publishes):
    rows = [{"device": name, "x": x} for x, name in enumerate("abacaa")]
    log, sent = records(rows, partitions=2), []
    options = {"publish": lambda record, _: sent.append(record)} if publishes else {}
    scaler = ss.GroupedScaler(ss.StandardScaler(window_size=5), by="device")
    for part in (log, log[1::2]):  # The second run does not read the key's own partition.
        with pytest.raises(
            ss.DataError, match="offset 2: the key device='a' is in partitions 0 and 1"
        ):
            process(state, part, scaler, skip_bad_records=True, **options)
        assert offsets(state) == {0: 3, 1: 2}
    assert log[5] not in sent


def test_consumers_that_each_saw_a_key_give_no_result(state):
    one, other = (Processor(ss.GroupedScaler(by="d"), state, publish=slice) for _ in range(2))
    with one, other:
        one.add(Record(0, 0, b'{"d": 7, "x": 1}'))
        other.add(Record(1, 0, b'{"d": 7, "x": 2}'))
    with pytest.raises(ss.DataError, match="is in partitions 0 and 1"):
        one.result()


def test_a_split_key_is_found_in_a_backlog_where_it_has_expired(state):
    rows = [(0, "a", 0), (0, "a", 2), (0, "b", 100), (1, "a", 1), (1, "a", 3), (1, "c", 100)]
    log = [
        Record(partition, ts, json.dumps({"device": name, "ts": ts, "x": ts}).encode())
        for partition, name, ts in rows
    ]
    with pytest.raises(ss.DataError, match="device='a' is in partitions 0 and 1"):
        published(state, log, fading(expire="1min"))


def test_a_half_life_in_time_is_learned_over_any_partitions(state):
    rows = [{"x": x, "ts": 3600 * hour} for x, hour in [(40, 3), (10, 0), (20, 1)]]
    scaler = process(state, records(rows, 2), ss.StandardScaler(halflife="1h", time="ts")).result()
    assert (scaler.mean_[0], scaler.var_[0]) == pytest.approx((370 / 11, 13800 / 121), rel=1e-13)


def test_the_records_own_time_and_tombstones_on_a_broker(cluster, topic, state, consume, tmp_path):
    output, dead = cluster.topic(), cluster.topic()
    now = int(datetime.datetime.now().timestamp() * 1000)
    values = [{"d": 1, "x": 10}, None, {"d": 1, "x": 20, "pad": "p" * 5_000}, {"d": 1, "x": 40}]
    stamps = [now - minutes * 60_000 for minutes in (3, 3, 2, 0)]
    cluster.send(topic, values, partition=2, timestamp=stamps)
    flags = "--by d --time @record-time --halflife 1min --closed left --min-periods 1"
    consume(
        *flags.split(),
        "--output-topic",
        output,
        "--dead-letter-topic",
        dead,
        "-Xmessage.max.bytes=2000",
    )
    first, tombstone, last = (message.value() for message in cluster.read(output))
    assert (first, tombstone, len(cluster.read(dead))) == (b'{"d": 1, "x": null}', None, 1)
    z = (40 - statistics.mean([10, 20, 20])) / statistics.pstdev([10, 20, 20])
    assert json.loads(last) == {"d": 1, "x": pytest.approx(z, rel=1e-13)}

    assert run(["merge", str(state / "*.json"), "-o", str(tmp_path / "all.json")]) == 0
    (served,) = published(tmp_path / "serve", records(values[3:]), tmp_path / "all.json")
    assert served == {"d": 1, "x": pytest.approx((40 - 370 / 11) / math.sqrt(13800 / 121))}


def test_a_record_needs_no_timestamp_until_that_is_the_time(state):
    record = Record(0, 1, b'{"x": 1}')
    with pytest.raises(ss.DataError, match="field '@record-time': the time is missing"):
        published(state, [record], ss.StandardScaler(halflife="1h", time="@record-time"))


def test_a_folder_goes_on_only_in_the_same_way(state, tmp_path):
    published(state, records(XS))
    with pytest.raises(ss.SettingsError, match="made with an --output-topic"):
        process(state, [])
    with pytest.raises(ss.SettingsError, match="min_periods=2, and this run has min_periods=3"):
        published(state, [], min_periods=3)
    process(tmp_path / "learn", records(XS))
    with pytest.raises(ss.SettingsError, match="made with no --output-topic"):
        published(tmp_path / "learn", [])
    with pytest.raises(ss.SettingsError, match="apply only to a new scaler that publishes"):
        process(tmp_path / "learn", [], closed="left")


def test_saving_does_not_load_the_old_checkpoint(state, monkeypatch):
    with Processor(ss.StandardScaler(), state) as processor:
        processor.start(0)
        monkeypatch.setattr(folder, "from_document", None)
        for record in records(XS):
            processor.add(record)
            processor.checkpoint()
    assert position(state / "partition-0.json")["offsets"] == {"0": 4}


@pytest.mark.parametrize(("seconds", "expected"), [(None, [1, 1, 3]), (5, [1, 2, 3])])
def test_slow_checkpoints_are_rarer_by_default(state, monkeypatch, seconds, expected):
    clock, save, saved = [0], folder.Folder.save, []

    def slowly(*arguments):
        clock[0] += 1
        save(*arguments)

    monkeypatch.setattr("time.monotonic", lambda: clock[0])
    monkeypatch.setattr(folder.Folder, "save", slowly)
    with Processor(ss.StandardScaler(), state, checkpoint_seconds=seconds) as processor:
        for record in records(XS[:3]):
            clock[0] += 8
            processor.add(record)
            saved.append(offsets(state)[0])
    assert saved == expected
