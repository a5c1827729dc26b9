"""Consumer processes that are killed, paused and signalled."""

import json
import random
import signal
import time

import numpy as np
import pandas as pd
import pytest

import streamscale as ss
from streamscale.cli.run import run
from tests.kafka.support import (
    NAMES,
    assert_matches,
    events,
    labelled,
    merged,
    partition_of,
    read_so_far,
    readings,
)
from tests.waiting import wait_for

# Many small batches and checkpoints, so that a kill is likely to fall in one.
BUSY = "--batch-size", 7, "--batch-seconds", 0.01, "--checkpoint-seconds", 0.03


def kill_at_work(cluster, topic, state, children, start, portions, check=lambda: None, send=None):
    """Send each portion, and kill a consumer at a random moment after the work on it began."""
    chance = random.Random(0)
    for turn, portion in enumerate(portions):
        victim = turn % len(children)
        children[victim].wait_to_say("Reading")
        before = read_so_far(state)
        (send or cluster.send)(topic, portion)
        wait_for(lambda before=before: read_so_far(state) > before, "progress")
        time.sleep(chance.uniform(0, 0.05))
        assert children[victim].end(signal.SIGKILL) == -signal.SIGKILL
        check()
        children[victim] = start()


def test_each_record_counts_once_through_kills_and_a_pause(cluster, topic, state, spawn, tmp_path):
    rows, X = events(20_000)
    children = [spawn(*BUSY), spawn(*BUSY)]
    portions = [rows[start : start + 3_000] for start in range(0, 15_000, 3_000)]

    def merge_the_folder():
        paths = map(str, state.glob("*.json"))
        assert run(["merge", *paths, "-o", str(tmp_path / "all.json")]) == 0

    kill_at_work(cluster, topic, state, children, lambda: spawn(*BUSY), portions, merge_the_folder)

    sleeper, other = children
    sleeper.wait_to_say("Reading")
    before = read_so_far(state)
    cluster.send(topic, rows[15_000:18_000])
    wait_for(lambda: read_so_far(state) > before, "progress")
    sleeper.process.send_signal(signal.SIGSTOP)
    turns = sleeper.said.count("Reading")
    cluster.send(topic, rows[18_000:19_000])
    wait_for(lambda: read_so_far(state) == 19_000, "the other to take over")
    sleeper.process.send_signal(signal.SIGCONT)
    sleeper.wait_to_say("Reading", turns + 1)
    cluster.send(topic, rows[19_000:])
    wait_for(lambda: read_so_far(state) == 20_000, "the rest")

    assert [sleeper.end(signal.SIGTERM), other.end(signal.SIGTERM)] == [0, 0]
    merge_the_folder()
    assert_matches(ss.load(tmp_path / "all.json"), X)


def test_every_input_is_served_through_kills_and_a_pause(cluster, topic, state, spawn, tmp_path):
    rows, X = events(20_000)
    output, path = cluster.topic(8), tmp_path / "scaler.json"
    ss.StandardScaler(columns=NAMES).fit(rows).save(path)

    def start():
        return spawn(*BUSY, "--model", path, "--output-topic", output)

    children = [start(), start()]
    portions = [rows[start : start + 3_000] for start in range(0, 15_000, 3_000)]
    kill_at_work(cluster, topic, state, children, start, portions)
    children[0].wait_to_say("Reading")
    cluster.send(topic, rows[15_000:19_000])
    children[0].process.send_signal(signal.SIGSTOP)
    cluster.send(topic, rows[19_000:])
    wait_for(lambda: read_so_far(state) == 20_000, "the other to take over")
    children[0].process.send_signal(signal.SIGCONT)
    assert [child.end(signal.SIGTERM) for child in children] == [0, 0]

    served = {(row := json.loads(m.value()))["id"]: row["a"] for m in cluster.read(output, 8)}
    expected = (X[:, 0] - X[:, 0].mean()) / X[:, 0].std()
    assert [served[row["id"]] for row in rows] == pytest.approx(expected.tolist(), abs=1e-11)


def test_learning_and_publishing_gives_the_same_values_through_kills_and_rebalances(
    cluster, topic, state, spawn
):
    rows, output = readings(3_000), cluster.topic()
    flags = "--by", "device", "--time", "ts", "--halflife", "1h", "--output-topic", output

    def send(topic, portion):
        for partition in range(4):
            cluster.send(topic, [x for x in portion if partition_of(x) == partition], partition)

    # The first consumer is killed before any checkpoint, so all of its records must repeat.
    send(topic, rows[:500])
    first = spawn(*flags, "--checkpoint-seconds", 600)
    wait_for(lambda: len(cluster.read(output)) == 500, "the first records")
    first.end(signal.SIGKILL)
    children = [spawn(*BUSY, *flags), spawn(*BUSY, *flags)]
    kill_at_work(cluster, topic, state, children, lambda: None, [rows[500:2_500]], send=send)
    send(topic, rows[2_500:])
    wait_for(lambda: read_so_far(state) == 3_000, "the rest")
    assert children[1].end(signal.SIGTERM) == 0

    sent = pd.DataFrame([json.loads(message.value()) for message in cluster.read(output)])
    assert len(sent) >= 3_500
    scaler = ss.GroupedScaler(ss.StandardScaler(halflife="1h"), by="device", time="ts")
    expected = scaler.learn_transform(pd.DataFrame(rows))
    distinct = sent.drop_duplicates().sort_values("ts", ignore_index=True)
    pd.testing.assert_frame_equal(distinct, expected, check_exact=True)
    pd.testing.assert_frame_equal(merged(state).summary(), scaler.summary(), rtol=1e-12)


def test_a_killed_trainer_frees_its_lock_and_ends_with_the_same_weights(
    cluster, state, spawn, consume
):
    (rows, X, y), topic = labelled(6_000), cluster.topic(1)
    flags = "--topic", topic, "--target", "label"
    cluster.send(topic, rows, partition=0)
    child = spawn(*BUSY, *flags)
    wait_for(lambda: read_so_far(state), "progress")
    child.end(signal.SIGKILL)
    consume(*flags)
    expected = ss.ScaledClassifier().partial_fit(pd.DataFrame(X, columns=NAMES), y)
    assert ss.load(state / "model.json").w.tolist() == expected.w.tolist()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=lambda number: number.name)
def test_a_signal_checkpoints_and_leaves_the_group(cluster, topic, state, spawn, number):
    rows, X = events(500)
    cluster.send(topic, [*rows, b"the last"], partition=0)
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)  # A child inherits SIG_IGN.
    child = spawn("--checkpoint-seconds", 600, "--skip-bad-records", "-X", "debug=cgrp")
    signal.signal(signal.SIGINT, usual)
    child.wait_to_say("skipped partition 0, offset 500")
    assert read_so_far(state) == 0
    assert child.end(number) == 0
    assert_matches(merged(state), X)
    assert "LeaveGroup response received" in child.said


def test_a_run_to_the_end_that_is_cut_short_does_not_report_success(cluster, topic, state, spawn):
    cluster.send(topic, events(20_000)[0])
    child = spawn("--until-end", "--checkpoint-seconds", 0)
    wait_for(lambda: read_so_far(state), "progress")
    assert child.end(signal.SIGTERM) == 128 + signal.SIGTERM
    assert merged(state).n_samples_seen_[0] == read_so_far(state) < 20_000


def mixed(count):
    rows, X = events(count)
    towns, machines = ["Graz", "Linz", "Wels"], [f"m{index % 5}" for index in range(count)]
    changes = [
        {"after": {"a": row["a"], "town": towns[index % 3], "machine": machines[index]}}
        for index, row in enumerate(rows)
    ]
    return changes, X


def test_groups_and_categories_count_once_through_kills_and_rebalances(
    cluster, topic, state, spawn
):
    (rows, _), flags = mixed(3_000), (*BUSY, "--by", "after.machine", "--method", "onehot")
    children = [spawn(*flags), spawn(*flags)]
    kill_at_work(
        cluster, topic, state, children, lambda: spawn(*flags), [rows[:1_500], rows[1_500:]]
    )
    wait_for(lambda: read_so_far(state) == 3_000, "the rest")
    frame = pd.json_normalize(rows)
    expected = ss.Preprocessor(numeric=ss.GroupedScaler(by="after.machine")).fit(frame)
    pd.testing.assert_frame_equal(
        merged(state).transform(frame), expected.transform(frame), rtol=1e-10
    )
    grouped, encoded = merged(state).to_dict()["state"]["parts"]
    assert grouped["group_rows"] == [600] * 5
    assert [column["counts"] for column in encoded["categories"]] == [[1_000] * 3]


@pytest.mark.parametrize(
    ("task", "target"), [("multiclass", "after.town"), ("regression", "after.a")]
)
def test_a_model_is_the_same_through_a_kill_and_a_rebalance(
    task, target, cluster, state, spawn, consume, tmp_path
):
    (rows, _), topic = mixed(3_000), cluster.topic(1)
    flags = "--topic", topic, "--target", target, "--task", task, "--method", "onehot"
    cluster.send(topic, rows[:1_000], partition=0)
    child = spawn(*BUSY, *flags)
    wait_for(lambda: read_so_far(state), "progress")
    turns = child.said.count("Reading")
    child.process.send_signal(signal.SIGSTOP)  # Its session ends, so it loses its partition.
    time.sleep(cluster.session_ms / 1000 + 1)
    child.process.send_signal(signal.SIGCONT)
    child.wait_to_say("Reading", turns + 1)
    cluster.send(topic, rows[1_000:], partition=0)
    wait_for(lambda: read_so_far(state) > 1_000, "more progress")
    child.end(signal.SIGKILL)
    consume(*flags), consume(*flags, "--state-dir", tmp_path / "calm")
    model, calm = (
        ss.load(folder / "model.json").to_dict()["state"] for folder in (state, tmp_path / "calm")
    )
    assert model["rows"] == model["scaler"]["state"]["rows"] == 3_000
    weights = [
        [output["w"] for output in one["layer"]["state"]["outputs"]] for one in (model, calm)
    ]
    np.testing.assert_allclose(*weights, rtol=1e-9)
