"""What live topics and real brokers do.

Where the mock cannot show it, a test drives our code with the events that librdkafka would give,
and its docstring says so.
"""

import json
import re
import shlex
import threading
import time
from types import SimpleNamespace

import confluent_kafka as kafka
import pytest

import streamscale as ss
from streamscale.cli.run import run
from streamscale.kafka import client
from streamscale.kafka.publisher import Publisher
from streamscale.kafka.topic import Topic
from tests.conftest import ROOT
from tests.kafka.support import (
    assert_matches,
    events,
    labelled,
    merged,
    offsets,
    only_on_the_mock,
    process,
    records,
)

DAY_MS = 86_400_000


def refuse_as_too_large(monkeypatch, cluster, is_refused):
    """Have the broker refuse some values. The mock itself has no limit on their size."""

    class Producer(kafka.Producer):
        def produce(self, topic, value, *more, **parts):
            if is_refused(value):
                cluster.fail_next("Produce", "MSG_SIZE_TOO_LARGE")
            super().produce(topic, value, *more, **parts)

    monkeypatch.setattr(kafka, "Producer", Producer)


def test_a_run_to_the_end_stops_at_the_offsets_of_its_assignment(
    cluster, topic, state, consume, monkeypatch
):
    """A real broker holds a fetch until data comes, so on a live topic librdkafka never gives
    `_PARTITION_EOF`. The mock answers at once, so here those events are withheld."""
    rows, X = events(400)
    cluster.send(topic, rows[:300], partitions=3)
    stops, find_ends = threading.Event(), Topic.settled_ends

    class Consumer(kafka.Consumer):
        def poll(self, timeout):
            message = super().poll(timeout)
            error = None if message is None else message.error()
            return None if error and error.name() == "_PARTITION_EOF" else message

    def produce():
        while not stops.wait(0.1):
            cluster.send(topic, rows[300:304])

    def start_producing(*arguments):
        ends = find_ends(*arguments)
        cluster.send(topic, rows[300:304]), producer.start()
        return ends

    producer = threading.Thread(target=produce)
    monkeypatch.setattr(Topic, "settled_ends", start_producing)
    monkeypatch.setattr(kafka, "Consumer", Consumer)
    try:
        consume()
    finally:
        stops.set(), producer.join()
    assert_matches(merged(state), X[:300])
    assert offsets(state) == {0: 100, 1: 100, 2: 100, 3: 0}


def test_a_run_to_the_end_waits_for_an_open_transaction(
    cluster, topic, state, consume, monkeypatch
):
    """The mock hides no uncommitted record, so here the committed end is put back to offset 2,
    for the first 12 times that a run asks. That takes more than 2 seconds."""
    rows, X = events(5)
    cluster.send(topic, rows, partition=0)
    ends, asked = Topic.ends, []

    def hiding(*arguments, committed):
        asked.append(asked[-1] + 1 if committed else 0)
        return ends(*arguments, committed=committed) | ({0: 2} if 0 < asked[-1] <= 12 else {})

    monkeypatch.setattr(Topic, "ends", hiding)
    said = consume("--timeout", 2, status=1)
    assert re.search("partition 0 has an open transaction at offset 2.*; raise --timeout", said)
    assert "Warning" not in consume("--timeout", 60)
    assert_matches(merged(state), X)


@only_on_the_mock
def test_passing_errors_are_retried_without_a_word(cluster, topic, state, consume):
    rows, X = events(40)
    cluster.send(topic, rows)
    cluster.fail_next("Fetch", "REQUEST_TIMED_OUT")
    cluster.fail_next("JoinGroup", "REBALANCE_IN_PROGRESS")
    cluster.fail_next("ListOffsets", "LEADER_NOT_AVAILABLE")
    assert "Warning" not in consume()
    assert_matches(merged(state), X)


@only_on_the_mock
@pytest.mark.parametrize(
    ("request_kind", "error", "warning"),
    [
        ("Fetch", "REQUEST_TIMED_OUT", "timed out"),
        ("Produce", "NOT_ENOUGH_REPLICAS", "too few replicas"),
    ],
)
def test_errors_that_last_get_a_warning(
    request_kind, error, warning, cluster, topic, consume, saved, monkeypatch
):
    monkeypatch.setattr(client, "PATIENCE_SECONDS", 0.3)
    cluster.send(topic, events(8)[0])
    cluster.fail_next(request_kind, *[error] * 3)
    said = consume("--model", saved, "--output-topic", output := cluster.topic())
    assert re.search(f"Warning: .*{warning}.*; trying again", said)
    assert len(cluster.read(output)) == 8


def test_serving_keeps_partitions_tombstones_and_large_records(cluster, topic, consume, saved):
    rows = events(40)[0]
    values = [None if index % 5 == 2 else row for index, row in enumerate(rows)]
    values[9] = rows[9] | {"text": "x" * 1_010_000}
    cluster.send(topic, values, key=[b"key-%d" % (index % 8) for index in range(40)])
    consume("--model", saved, "--output-topic", output := cluster.topic())

    def shapes(name):
        found = [(m.partition(), m.offset(), m.key(), m.value()) for m in cluster.read(name)]
        return sorted((*place, value and json.loads(value)["id"]) for *place, value in found)

    assert shapes(output) == shapes(topic)


@only_on_the_mock
def test_a_record_that_the_broker_finds_too_large_is_a_bad_record(
    cluster, topic, state, consume, saved, monkeypatch
):
    rows, output, letters = events(5)[0], cluster.topic(), cluster.topic()
    rows[2]["text"] = "x" * 5000
    cluster.send(topic, rows, partition=0)
    refuse_as_too_large(monkeypatch, cluster, lambda value: len(value) > 5000)
    flags = "--model", saved, "--output-topic", output
    for _ in range(2):
        assert re.search("offset 2: at 5,... bytes it is too large", consume(*flags, status=1))
    consume(*flags, "--dead-letter-topic", letters)
    ids = [json.loads(message.value())["id"] for message in cluster.read(output)]
    assert ids == [rows[index]["id"] for index in (0, 1, 3, 4)]
    (letter,) = cluster.read(letters)
    assert b"the value is left out" in dict(letter.headers())["streamscale.error"]


def test_an_old_dead_letter_gets_the_present_time(cluster, topic, consume, saved):
    output, letters, now = cluster.topic(), cluster.topic(), int(time.time() * 1000)
    cluster.send(topic, [b"?", *events(2)[0]], partition=0, timestamp=[now - 30 * DAY_MS] * 3)
    flags = "--model", saved, "--output-topic", output, "--dead-letter-topic", letters
    said = consume(*flags, "--accept-loss")
    (letter,) = cluster.read(letters)
    assert letter.timestamp()[1] >= now
    assert dict(letter.headers())["streamscale.timestamp"] == b"%d" % (now - 30 * DAY_MS)
    assert said.count("720.0 hours old") == 1
    assert len(cluster.read(output)) == 2


@pytest.mark.parametrize(
    ("days", "remedy"), [(7, "raise that topic's retention.ms"), (None, "allow this client")]
)
def test_a_record_that_retention_would_drop_is_not_served(
    days, remedy, cluster, topic, state, consume, saved, monkeypatch
):
    """The mock has no topic settings, so here the retention is given, or is withheld."""
    output, old = cluster.topic(), int(time.time() * 1000) - 30 * DAY_MS
    cluster.send(topic, events(2)[0], partition=0, timestamp=[old] * 2)
    monkeypatch.setattr(Topic, "retention_ms_of", lambda *_: days and days * DAY_MS)
    flags = "--model", saved, "--output-topic", output, "--skip-bad-records"
    assert f"may delete it at once; {remedy}" in consume(*flags, status=1)
    assert (offsets(state), cluster.read(output)) == ({}, [])
    days = 31
    assert "Warning" not in consume(*flags)
    assert [message.timestamp()[1] for message in cluster.read(output)] == [old] * 2


@pytest.mark.parametrize(
    ("config", "days"),
    [
        ({"retention.ms": str(DAY_MS), "cleanup.policy": "compact,delete"}, 1),
        ({"retention.ms": "-1"}, float("inf")),
        ({"retention.ms": "1", "cleanup.policy": "compact"}, float("inf")),
        ({"retention.ms": "1", "message.timestamp.type": "LogAppendTime"}, float("inf")),
    ],
)
def test_the_retention_is_that_of_the_output_topic(config, days):
    """The mock has no topic settings, so here `describe_configs` answers as a broker would."""
    entries = {name: SimpleNamespace(value=value) for name, value in config.items()}
    answer = SimpleNamespace(exception=lambda: None, result=lambda: entries)
    admin = SimpleNamespace(describe_configs=lambda *_, **__: {"": answer})
    topic = Topic(SimpleNamespace(kafka=kafka, timeout=1, admin=lambda: admin), "in")
    assert topic.retention_ms_of("out") == days * DAY_MS


def test_a_topic_that_is_being_created_on_demand_is_waited_for():
    """A KRaft broker first answers `UNKNOWN_TOPIC_OR_PART`, which the mock does not."""
    unknown = SimpleNamespace(
        partitions={}, error=kafka.KafkaError(kafka.KafkaError.UNKNOWN_TOPIC_OR_PART)
    )
    answers = [SimpleNamespace(partitions={0: None}, error=None), unknown]
    producer = SimpleNamespace(
        list_topics=lambda *_: SimpleNamespace(topics={"out": answers.pop()})
    )
    Publisher(
        SimpleNamespace(kafka=kafka, timeout=10, producer=lambda: producer), None, bool, False
    ).require("out")
    assert not answers


@only_on_the_mock
def test_the_protocol_may_be_named_in_any_case(cluster, topic, state):
    cluster.send(topic, (sent := events(8))[0])
    places = ["--bootstrap-servers", cluster.servers, "--topic", topic, "--state-dir", str(state)]
    assert (
        run(["consume", *places, "--group", "g", "--until-end", "-Xgroup.protocol=CONSUMER"]) == 0
    )
    assert_matches(merged(state), sent[1])


def test_the_consumer_fixes_its_protocol_and_looks_for_new_partitions(cluster, topic, consume):
    """The mock cannot add a partition. librdkafka has a member join again once a refresh of the
    metadata shows one, so this checks how often the client was told to refresh."""
    said = consume("-X", "debug=conf")
    assert "topic.metadata.refresh.interval.ms = 30000" in said
    assert "group.protocol = classic" in said


def test_a_partition_added_during_a_run_is_read_from_its_start(
    cluster, topic, state, consume, monkeypatch
):
    """The mock cannot add a partition, so here the last one is withheld at first. Then come the
    callbacks of an eager rebalance: all are revoked, and are assigned again with the new one."""
    rows, X = events(40)
    cluster.send(topic, rows)

    class Consumer(kafka.Consumer):
        n_read, withheld = 0, ()

        def subscribe(self, topics, on_assign, on_revoke, on_lost):
            def assign_the_old_ones(consumer, given):
                self.withheld = given
                on_assign(consumer, [each for each in given if each.partition < 3])

            self.on_assign, self.on_revoke = on_assign, on_revoke
            super().subscribe(topics, assign_the_old_ones, on_revoke, on_lost)

        def poll(self, timeout):
            if self.n_read == 30 and self.withheld:
                given, self.withheld = self.withheld, ()
                self.on_revoke(self, [each for each in given if each.partition < 3])
                assert offsets(state) == {0: 10, 1: 10, 2: 10}
                self.on_assign(self, given)
            message = super().poll(timeout)
            if message is not None and message.error() is None:
                self.n_read += 1
            return message

    monkeypatch.setattr(kafka, "Consumer", Consumer)
    assert "0 (10), 1 (10), 2 (10), 3 (start)" in consume()
    assert_matches(merged(state), X)


@pytest.mark.parametrize(
    "ids", [("A" * 22, "LXbtrFelS9en1iwC4RM2MQ"), ("LXbtrFelS9en1iwC4RM2MQ", "A" * 22)]
)
def test_an_id_of_zeros_is_no_sign_of_another_topic(ids, state):
    log = records([{"a": 1}, {"a": 3}])
    process(state, log[:1], topic_id=ids[0])
    assert process(state, log, topic_id=ids[1]).result().mean_.tolist() == [2]


@only_on_the_mock
def test_the_commands_and_the_consumer_of_the_manual_run_as_written(cluster, tmp_path, monkeypatch):
    """Only the broker's address is changed, and `--until-end` is added so that each one ends."""
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs" / "kafka.md").read_text().replace("localhost:9092", cluster.servers)
    rows = [
        {"user_id": i, "price": row["a"], "amount": row["b"], "clicked": row["label"]}
        for i, row in enumerate(labelled(200)[0])
    ]
    cluster.send(cluster.topic(name="events"), rows), cluster.topic(name="scaled")
    shared = re.search('KAFKA="(.*)"', page)[1]
    lines = re.findall(r"^streamscale (.*)", page.split("```")[1], re.MULTILINE)
    for line in lines:
        words = shlex.split(line.replace("$KAFKA", shared), comments=True)
        assert run(words + ["--until-end"] * (words[0] == "consume")) == 0
    assert len(lines) == 4
    assert list(ss.load("scaler.json").feature_names_in_) == ["price", "amount"]
    assert ss.load("train/model.json").classes_.tolist() == ["no", "yes"]
    assert len(cluster.read("scaled")) == 200
    exec(re.search(r"```py\n(.*?)```", page, re.DOTALL)[1], names := {})
    assert names["scaler"].n_samples_seen_.tolist() == [200, 200]


@only_on_the_mock
def test_a_tombstone_that_cannot_be_forwarded_stops_the_run_and_is_never_skipped(
    cluster, topic, consume, saved, monkeypatch
):
    rows = events(2)[0]
    cluster.send(topic, [rows[0], None, rows[1]], partition=0, key=[b"", b"k" * 5000, b""])
    refuse_as_too_large(monkeypatch, cluster, lambda value: value is None)
    flags = "--model", saved, "--output-topic", cluster.topic(), "--skip-bad-records"
    for _ in range(2):
        assert "offset 1: cannot forward this tombstone" in consume(*flags, status=1)
