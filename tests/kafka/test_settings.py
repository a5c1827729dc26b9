"""The command's flags, its client settings, and the secrets among them."""

import socket

import pytest

from tests.kafka.support import (
    events,
)


def test_an_unknown_topic_is_named(consume, state):
    assert "there is no topic 'streamscale-absent'" in consume(
        "--topic", "streamscale-absent", status=1
    )
    assert not state.exists()


@pytest.mark.parametrize("listens", [False, True], ids=["refusing", "silent"])
def test_an_unreachable_broker_is_named_in_bounded_time_without_secrets(consume, listens, tmp_path):
    config = tmp_path / "client.properties"
    config.write_text(
        "# SASL\nsecurity.protocol = SASL_PLAINTEXT\nsasl.mechanism=PLAIN\n\n"
        "sasl.username=me\nsasl.password=hunter=2\n"
    )
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        if listens:
            held.listen()
        address = f"127.0.0.1:{held.getsockname()[1]}"
        flags = "--bootstrap-servers", address, "--config", config, "-X", "debug=all"
        said = consume(*flags, "--timeout", 1, status=1)
    assert f"no answer from Kafka at {address} within 1 s" in said
    assert "sasl_plaintext://" in said
    assert "hunter" not in said


def test_secrets_reach_neither_logs_nor_checkpoints(cluster, topic, state, consume):
    cluster.send(topic, events(10)[0])
    said = consume("-X", "sasl.password=hunter2", "-X", "client.id=marker", "-X", "debug=conf")
    assert "client.id = marker" in said
    assert "hunter2" not in said + "".join(path.read_text() for path in state.iterdir())


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--bootstrap-servers=", "there is no default broker"),
        ("-X hunter2", "is not of the form key=value"),
        ("-X sasl.password:hunter2==", "is not of the form key=value"),
        ("-X no.such=hunter2", 'No such configuration property: "no.such"'),
        ("-X sasl.password=two hunter2", "belongs to no flag"),
        ("--config sasl.password=hunter2", "--config takes a file"),
        ("-X logger=x", "logger cannot be given"),
        ("-X auto.offset.reset=latest", "auto.offset.reset must be 'error' here"),
        ("-X group.id=other", "--group and the checkpoints decide what is read; leave it out"),
        ("--timeout 3601", "at most 3600 s"),
        ("--dead-letter-topic dead -X acks=0", "could be lost unnoticed"),
        ("--halflife 100", "cannot be spread over 4 partitions"),
        ("--window-size 100", "cannot be spread over 4 partitions"),
        ("--output-topic out", "cannot be spread over 4 partitions"),
        ("--output-topic out --method onehot", "fit it first and serve it with --model"),
        ("--output-topic out --by d --window-size 2 --min-periods 3", "lower min_periods"),
        ("--closed left", "--closed applies only to --output-topic without --model"),
        ("--model scaler.json", "--model needs --output-topic"),
        ("--model scaler.json --output-topic out --ddof 1", "has its own features and settings"),
        ("--model scaler.json --output-topic out --target y", "not both"),
        ("--model scaler.json --target y", "trains a ScaledClassifier"),
        ("--topic t --dead-letter-topic t", "must all differ"),
        ("--l2 0.1", "--l2 applies only to training"),
        ("--task regression", "--task applies only to training"),
        ("--target y --task regression --positive a", "--positive is for two labels"),
        ("--model scaler.json --output-topic out --threshold 0.2", "has its own features"),
        ("--columns a --exclude b", "--exclude does not apply"),
        ("--columns a,y --target y", "cannot also be a feature"),
        ("--batch-size 0", "must be a whole number of at least 1"),
    ],
)
def test_wrong_usage_is_explained(consume, saved, monkeypatch, flags, message):
    monkeypatch.chdir(saved.parent)
    said = consume(*flags.split(), status=2)
    assert message in said
    assert "hunter2" not in said


def test_the_part_of_a_secret_that_the_client_quotes_is_hidden_too(consume):
    settings = [
        "security.protocol=SASL_PLAINTEXT",
        "sasl.mechanism=OAUTHBEARER",
        "enable.sasl.oauthbearer.unsecure.jwt=true",
        "sasl.oauthbearer.config=principal=me password=hunter2",
    ]
    said = consume(*[f"-X{setting}" for setting in settings], "--timeout", 1, status=1)
    assert "beginning at: [secret]" in said
    assert "hunter2" not in said
