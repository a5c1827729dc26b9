"""Real clients, in this process, against the cluster."""

import functools
import json
import socket
import time

import numpy as np
import pandas as pd
import pytest

import streamscale as ss
from benchmarks.__main__ import main as benchmark
from streamscale.cli.run import run
from streamscale.kafka import Consumer
from tests.kafka.support import (
    NAMES,
    assert_matches,
    events,
    labelled,
    merged,
    offsets,
    only_on_the_mock,
    position,
    read_so_far,
)
from tests.waiting import wait_for


def test_a_topic_is_learned_resumed_and_merged(cluster, topic, state, consume, tmp_path):
    rows, X = events(900)
    cluster.send(topic, [*rows[:500], None], partitions=3)
    assert "Learned 500 records in this run; tombstones: 1" in consume()
    cluster.send(topic, rows[500:], partitions=3)
    assert "Learned 400 records" in consume("--group", topic)
    assert run(["merge", *map(str, state.glob("*.json")), "-o", str(tmp_path / "all.json")]) == 0
    assert_matches(ss.load(tmp_path / "all.json"), X)
    assert offsets(state) == {0: 301, 1: 300, 2: 300, 3: 0}
    assert cluster.committed(topic, topic) == [301, 300, 300, 0]


def test_the_checkpoints_decide_where_to_read_and_not_the_groups_offsets(
    cluster, topic, consume, tmp_path
):
    rows, X = events(200)
    cluster.send(topic, rows)
    consume("--group", topic)
    consume("--group", topic, "--state-dir", tmp_path / "other")
    assert_matches(merged(tmp_path / "other"), X)


@pytest.mark.parametrize("strategy", ["range", "cooperative-sticky"])
def test_consumers_share_the_work_and_hand_it_over(cluster, topic, state, running, strategy):
    rows, X = events(1_200)
    config = {"partition.assignment.strategy": strategy}
    cluster.send(topic, rows[:400])
    first, first_run = running(config=config)
    wait_for(lambda: read_so_far(state) == 400, "the first records")
    second, second_run = running(config=config)
    wait_for(lambda: len(second._processor._open) == 2, "the second consumer's share")
    cluster.send(topic, rows[400:800])
    wait_for(lambda: read_so_far(state) == 800, "more records")
    first.stop()
    first_run.result(120)
    cluster.send(topic, rows[800:])
    wait_for(lambda: read_so_far(state) == 1_200, "the rest")
    second.stop()
    assert_matches(second_run.result(120), X)
    assert min(first.counts["records"], second.counts["records"]) >= 400


def test_a_run_to_the_end_says_when_it_had_only_a_share(cluster, topic, state, running, consume):
    running()
    wait_for(lambda: len(offsets(state)) == 4, "the first consumer")
    assert "Other consumers of the group hold partitions" in consume("--group", topic)
    assert "Other consumers" not in consume()


def test_a_bad_record_stops_the_run_until_it_is_sent_away(cluster, topic, state, consume):
    rows, X = events(300)
    values = [*rows[:100], b"{oops", *rows[100:200], {"a": "x"}, *rows[200:]]
    cluster.send(topic, values, partition=2, key=[str(i) for i in range(302)])
    said = consume(status=1)
    assert "partition 2, offset 100: b'{oops' is not JSON" in said
    assert "--dead-letter-topic" in said
    assert_matches(merged(state), X[:100])

    dead = cluster.topic()
    assert "bad: 2" in consume("--dead-letter-topic", dead)
    assert_matches(merged(state), X)
    letters = {message.key(): message for message in cluster.read(dead)}
    assert {k: m.value() for k, m in letters.items()} == {b"100": b"{oops", b"201": b'{"a": "x"}'}
    headers = dict(letters[b"201"].headers())
    assert 0 < int(headers.pop("streamscale.timestamp")) <= letters[b"201"].timestamp()[1]
    assert headers == {
        "streamscale.topic": topic.encode(),
        "streamscale.partition": b"2",
        "streamscale.offset": b"201",
        "streamscale.error": b"field 'a': 'x' is not a number",
    }


def test_training_logs_its_scores_and_goes_on_from_its_checkpoint(cluster, topic, state, consume):
    rows, X, y = labelled(1_000)
    cluster.send(topic, rows[:600], partition=1)
    consume("--target", "label", "--l2", "0.001")
    cluster.send(topic, rows[600:], partition=3)
    said = consume("--target", "label", "--l2", "0.001")
    expected = ss.ScaledClassifier(layer=ss.SingleLayer(l2=0.001))
    expected.partial_fit(pd.DataFrame(X, columns=NAMES), y)
    assert [path.name for path in state.glob("*.json")] == ["model.json"]
    assert ss.load(state / "model.json").w.tolist() == expected.w.tolist()
    assert f"running accuracy {expected.running_accuracy_:.4f}" in said
    assert f"log loss {expected.running_log_loss_:.4f}" in said


def test_a_saved_scaler_and_a_log_target(cluster, topic, state, consume, tmp_path):
    rows, config = (
        [{"a": i % 7, "b": i, "y": 2 ** (i % 7)} for i in range(100)],
        tmp_path / "c.json",
    )
    (scaler := ss.MinMaxScaler(columns=["a"])).save(config)
    cluster.send(topic, rows, partition=0)
    said = consume("--target", "y", "--log-target", "--scaler", config)
    expected = ss.ScaledRegressor(scaler, log_target=True).partial_fit(rows, [r["y"] for r in rows])
    assert ss.load(state / "model.json").w.tolist() == expected.w.tolist()
    assert f"running RMSE {expected.running_rmse_:.4g}" in said
    for flag, value in ("--method", "robust"), ("--columns", "a"), ("--model", config):
        assert flag in consume("--scaler", config, flag, value, status=2)


def test_a_second_trainer_is_refused_in_the_folder_and_in_the_group(
    cluster, topic, state, running, consume, tmp_path
):
    rows = labelled(400)[0]
    cluster.send(topic, rows[:200])
    first, first_run = running(ss.ScaledClassifier(), target="label")
    wait_for(lambda: read_so_far(state) == 200, "the first trainer")
    assert "another trainer is using" in consume("--target", "label", status=2)
    flags = "--target", "label", "--group", topic, "--state-dir", tmp_path / "other"
    said = consume(*flags, status=2)
    assert "a trainer needs them all" in said
    assert read_so_far(tmp_path / "other") == 0
    cluster.send(topic, rows[200:])
    wait_for(lambda: read_so_far(state) == 400, "the first trainer to go on")
    first.stop()
    assert first_run.result(120).scaler_.n_samples_seen_.tolist() == [400] * 3


def test_a_second_trainer_is_not_handed_the_only_partition(
    cluster, state, running, consume, tmp_path
):
    rows, topic = labelled(100)[0], cluster.topic(1)
    cluster.send(topic, rows, partition=0)
    # By these ids, the usual strategy would prefer the newcomer.
    options = {"topic": topic, "group": topic, "config": {"group.instance.id": "b"}}
    running(ss.ScaledClassifier(), target="label", **options)
    wait_for(lambda: read_so_far(state) == 100, "the first trainer")
    flags = "--topic", topic, "--group", topic, "--state-dir", tmp_path / "other"
    said = consume(*flags, "--target", "label", "-X", "group.instance.id=a", status=2)
    assert "a trainer needs them all" in said


def test_a_run_that_is_stopped_before_it_starts_returns_what_the_folder_has(
    cluster, topic, state, consume
):
    rows, X = events(100)
    cluster.send(topic, rows)
    consume()
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        consumer = Consumer(
            ss.StandardScaler(),
            bootstrap_servers=f"127.0.0.1:{held.getsockname()[1]}",
            topic=topic,
            group=topic,
            state_dir=state,
        )
        consumer.stop()
        assert_matches(consumer.run(), X)


def test_serving_keeps_keys_headers_and_times_and_warns_of_drift(cluster, topic, consume, saved):
    rows, X = events(300)
    scaler, output, now = ss.load(saved), cluster.topic(), int(time.time() * 1000)
    parts = {
        "key": [row["id"] for row in rows],
        "headers": [{"n": str(i)} for i in range(300)],
        "timestamp": [now - i for i in range(300)],
    }
    cluster.send(topic, rows, **parts)
    assert "drift" not in consume("--model", saved, "--output-topic", output)
    messages = sorted(cluster.read(output), key=lambda message: int(message.headers()[0][1]))
    assert [message.key().decode() for message in messages] == parts["key"]
    assert [message.timestamp()[1] for message in messages] == parts["timestamp"]
    served = pd.DataFrame([json.loads(message.value()) for message in messages])
    assert served["id"].tolist() == parts["key"]
    np.testing.assert_allclose(served[NAMES], (X - scaler.mean_) / scaler.scale_, atol=1e-12)

    cluster.send(topic, [row | {"b": row["b"] + 100} for row in rows])
    said = consume("--model", saved, "--output-topic", output)
    assert "Warning: the input has drifted in 'b'," in said
    assert len(cluster.read(output)) == 600


@only_on_the_mock
def test_a_refused_delivery_leaves_the_position_before_it(cluster, topic, state, consume, saved):
    output = cluster.topic()
    cluster.send(topic, events(50)[0])
    cluster.refuse_next_produce()
    assert "cannot publish" in consume("--model", saved, "--output-topic", output, status=1)
    assert read_so_far(state) == 0


@pytest.mark.parametrize("strategy", ["range", "cooperative-sticky"])
def test_records_lost_to_retention_are_reported(cluster, topic, state, consume, strategy):
    consume = functools.partial(consume, "-X", f"partition.assignment.strategy={strategy}")
    rows, X = events(100)
    cluster.send(topic, rows[:40], partition=0)
    cluster.expire(topic, 0, 10)
    assert "Partition 0 begins at offset 10" in consume()
    cluster.send(topic, rows[40:], partition=0)
    cluster.expire(topic, 0, 70)
    said = consume(status=1)
    assert "offsets 40 to 69 were deleted before they were read; pass --accept-loss" in said
    assert "offsets 40 to 69 were deleted" in consume("--accept-loss")
    assert_matches(merged(state), np.vstack([X[10:40], X[70:]]))
    assert position(state / "partition-0.json")["counts"]["lost"] == 30


def test_a_checkpoint_past_the_end_of_its_partition_is_reported(cluster, topic, state, consume):
    cluster.send(topic, events(40)[0], partition=0)
    consume()
    path = state / "partition-0.json"
    path.write_text(path.read_text().replace('"0": 40', '"0": 50'))
    assert "cut back and now ends at 40" in consume("--accept-loss", status=1)


def test_a_recreated_topic_is_reported_in_a_run_and_at_the_next(
    cluster, topic, state, running, consume
):
    rows, X = events(300)
    cluster.send(topic, rows[:100])
    _, future = running(checkpoint_seconds=2)
    wait_for(lambda: read_so_far(state) == 100, "the first records")
    cluster.delete(topic)
    cluster.topic(name=topic)
    cluster.send(topic, rows[100:])
    with pytest.raises(ss.DataError, match="was re-created during this run"):
        future.result(120)
    assert "was re-created since" in consume(status=1)
    assert_matches(merged(state), X[:100])


def test_a_deleted_topic_ends_the_run(cluster, topic, state, running):
    _, future = running(timeout=3)
    wait_for(lambda: len(offsets(state)) == 4, "the start")
    cluster.delete(topic)
    with pytest.raises(ss.DataError, match="has been deleted"):
        future.result(120)


@only_on_the_mock
def test_an_outage_is_ridden_out(cluster, topic, state, running, saved, tmp_path, caplog):
    rows, X = events(400)
    output, served = cluster.topic(), tmp_path / "served"
    cluster.send(topic, rows[:200])
    learner, learning = running()
    running(saved, group="serve", state_dir=served, output_topic=output)
    wait_for(lambda: read_so_far(state) == read_so_far(served) == 200, "the first records")
    cluster.set_up(False)
    wait_for(lambda: "the group went on without" in caplog.text, "the session to end")
    assert "trying again" in caplog.text
    cluster.set_up(True)
    cluster.send(topic, rows[200:])
    wait_for(lambda: read_so_far(state) == read_so_far(served) == 400, "the rest")
    learner.stop()
    assert_matches(learning.result(120), X)
    assert len({message.value() for message in cluster.read(output)}) == 400


@only_on_the_mock
def test_a_stop_during_an_outage_still_checkpoints(cluster, topic, state, running):
    rows, X = events(200)
    cluster.send(topic, rows)
    consumer, future = running(
        checkpoint_seconds=600, config={"session.timeout.ms": 90_000}, timeout=3
    )
    wait_for(lambda: consumer.counts["records"] == 200, "the records")
    cluster.set_up(False)
    consumer.stop()
    assert_matches(future.result(60), X)
    cluster.set_up(True)


@only_on_the_mock
def test_a_stop_with_undelivered_records_fails_and_keeps_the_position(
    cluster, topic, state, running, saved, caplog
):
    def encode_in_an_outage(row):
        cluster.set_up(False)
        consumer.stop()
        return json.dumps(row)

    options = {"output_topic": cluster.topic(), "encoder": encode_in_an_outage, "timeout": 3}
    cluster.send(topic, events(1)[0])
    consumer, future = running(saved, **options)
    with pytest.raises(ConnectionError, match="not yet delivered"):
        future.result(60)
    assert read_so_far(state) == 0
    assert "Published" not in caplog.text
    cluster.set_up(True)


def test_the_benchmark_agrees_with_its_peer(capsys):
    assert benchmark(["kafka*", "--quick"]) == 0, capsys.readouterr().err
