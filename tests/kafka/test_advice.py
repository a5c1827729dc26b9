"""Following the advice of an error gives the clean result."""

import pytest

import streamscale as ss
from tests.kafka.support import merged

MIXED = [{"a": "1", "b": 5}, {"a": 3, "b": 7}]


@pytest.mark.parametrize(
    ("rows", "flags", "advice", "followed", "means"),
    [
        (MIXED, "", "name the features in --columns", "--columns a,b", {"a": 2, "b": 6}),
        (MIXED, "", "pass --exclude a", "--exclude a", {"b": 6}),
        (MIXED, "--columns b,A", "correct the name in --columns", "--columns b", {"b": 6}),
        (
            MIXED[1:],
            "--method standard:B",
            "in --columns or --method",
            "--method standard:b --exclude a",
            {"b": 7},
        ),
        (
            [{"after": {"total": 4}}],
            "",
            "--columns after.total",
            "--columns after.total",
            {"after.total": 4},
        ),
    ],
)
def test_fields(cluster, topic, consume, tmp_path, rows, flags, advice, followed, means):
    cluster.send(topic, rows, partitions=1)  # Across partitions, either record may come first.
    said = consume(*flags.split(), status=1)
    assert advice in said
    assert "a new --state-dir" in said
    assert "Warning" not in consume(*followed.split(), "--state-dir", tmp_path / "new")
    scaler = merged(tmp_path / "new")
    assert scaler.feature_names_in_.tolist() == list(means)
    assert scaler.transform_one(means) == dict.fromkeys(means, 0)


def test_a_field_that_is_a_category_in_one_partition_only(cluster, topic, consume, tmp_path):
    cluster.send(topic, MIXED[:1], partition=0)
    consume("--method", "onehot")  # Had the number come first, the quoted one would be a number.
    cluster.send(topic, MIXED[1:], partition=1)
    assert "add --method standard:a or" in consume("--method", "onehot", status=1)
    consume("--method", "onehot", "--method", "standard:a", "--state-dir", tmp_path / "new")
    scaler = merged(tmp_path / "new")
    assert isinstance(scaler, ss.Preprocessor)
    assert scaler.transform_one({"a": 4, "b": 5}) == {"a": 2, "b": -1}
