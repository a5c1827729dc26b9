"""When checkpoints are written, and which are refused, with no broker."""

import json
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest

import streamscale as ss
from streamscale.kafka import Processor, Record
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
    [
        ('"offsets"', '"x"'),
        ('"0": 4', '"0": -4'),
        ('"0": 4', ""),
        ('"position"', '"x"'),
        ("}", ""),
        ('    "version": 1,', ""),
        ('"position": {', '"position": 1, "x": {'),
    ],
)
def test_a_damaged_checkpoint_is_an_error_and_is_left_alone(state, damage):
    process(state, records(events(4)[0]))
    path = state / "partition-0.json"
    path.write_text(text := path.read_text().replace(*damage))
    with pytest.raises(ss.DataError, match=r"partition-0\.json is (damaged|not a checkpoint)"):
        process(state, records(events(8)[0]))
    assert path.read_text() == text


@pytest.mark.parametrize("name", ["all.json", "partition-0.old.json", "partition-00.json"])
def test_a_file_that_a_merge_would_count_again_is_refused(state, tmp_path, name):
    process(state, records(events(4)[0])).result().save(state / name)
    with pytest.raises(ss.DataError, match=f"{name} is not a checkpoint.* Move it elsewhere"):
        process(state, [])
    shutil.move(state / name, tmp_path)
    assert process(state, []).result().n_samples_seen_[0] == merged(state).n_samples_seen_[0] == 4


@pytest.mark.parametrize("mode", ["learn", "categories", "train", "serve"])
def test_a_position_holds_no_value_and_no_path(state, tmp_path, mode):
    unused = {"email": "marked@example.org", "user": 987654321, "in": {"x": ["marked"]}}
    rows = [row | unused for row in labelled(30)[0]]
    log = records([*rows[:9], b"marked", rows[9] | {"a": ["marked"]}, *rows[9:]], partitions=2)
    start = ss.ScaledClassifier().fit([dict.fromkeys(NAMES, x) for x in (0, 1)], ["no", "yes"])
    start.save(path := tmp_path / "start.json")
    estimator, options = {
        "learn": (ss.StandardScaler(), {"exclude": "user"}),
        "categories": (ss.Preprocessor(), {"exclude": "user"}),
        "train": (path, {"target": "label"}),
        "serve": (path, {"publish": lambda *_: None}),
    }[mode]
    assert process(state, log, estimator, skip_bad_records=True, **options).counts["bad"] == 2
    saved = json.dumps([position(path) for path in state.glob("[!.]*")], ensure_ascii=False)
    assert '"offsets"' in saved
    assert [part for part in ("marked", "987654321", "event-", "/") if part in saved] == []


def test_a_checkpoint_copied_to_another_partition_is_refused(state):
    process(state, records(events(4)[0]))
    shutil.copy(state / "partition-0.json", state / "partition-1.json")
    with pytest.raises(ss.DataError, match=r"partition-1\.json holds partition 0"):
        process(state, [])


def test_long_lists_of_columns_are_told_apart(state):
    names = list("abcdefghij")
    process(state, records([dict.fromkeys(names, 1)]), ss.StandardScaler(columns=names))
    with pytest.raises(ss.SettingsError, match="which differs in 'j', 'k'"):
        process(state, [], ss.StandardScaler(columns=[*names[:-1], "k"]))


def test_numpys_integers_serve_as_partitions_and_offsets(state):
    log = [Record(np.int32(1), np.int64(i), value) for i, value in enumerate([b"{}", b"?"])]
    with pytest.raises(ss.DataError, match="partition 1, offset 1"):
        process(state, log)
    assert offsets(state) == {1: 1}


@pytest.mark.parametrize("offset", [-2, 1.0, "1-0", 2**63])
def test_an_offset_that_no_checkpoint_could_hold_is_refused(state, offset):
    with pytest.raises(ss.SettingsError, match="a record's offset must be"):
        process(state, [Record(0, offset, b'{"a": 1}')])
    assert process(state, [Record(0, 0, b'{"a": 1}')]).counts["records"] == 1


def test_a_logs_id_must_be_text(state):
    with pytest.raises(ss.SettingsError, match="must be text"):
        Processor(ss.StandardScaler(), state, topic_id=(1, 2))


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
