"""Skipping bad records ends in an error where most are bad, and passes none of them."""

import json
import re

import pytest

import streamscale as ss
from streamscale.kafka import Processor
from tests.kafka.support import each_batch_size, merged, offsets, process, read_so_far, records
from tests.waiting import wait_for

SKIP = {"skip_bad_records": True}


def log_of(pattern, partitions=1):
    """Each "." is a good record, and each "x" has the same number in a format of its own."""
    values = [{"a": i} if mark == "." else b"a=%d" % i for i, mark in enumerate(pattern)]
    return records(values, partitions)


def either_format(value):
    return {"a": int(value[2:])} if value.startswith(b"a=") else json.loads(value)


def assert_has_all(scaler, count):
    assert scaler.n_samples_seen_.tolist() == [count]
    assert scaler.mean_[0] == pytest.approx((count - 1) / 2, rel=1e-13)


@each_batch_size
@pytest.mark.parametrize("seconds", [0, 600])
@pytest.mark.parametrize("pattern", [".." + "x" * 98, "x" * 98 + "..", "xxxx.." * 15, "x"], ids=len)
def test_a_finite_run_fails_and_a_corrected_one_misses_nothing(state, batch_size, seconds, pattern):
    log = log_of(pattern, partitions=2)
    options = SKIP | {"batch_size": batch_size, "checkpoint_seconds": seconds}
    with pytest.raises(ss.DataError, match=f"^{pattern.count('x')} of this run's {len(log)} rec"):
        process(state, log, **options)
    with pytest.raises(ss.DataError, match="--accept-mostly-bad"):
        process(state, log, **options)
    assert_has_all(process(state, log, decoder=either_format).result(), len(log))


@each_batch_size
def test_an_endless_run_stops_at_one_place_however_much_was_good_before(state, batch_size):
    log = log_of("." * 3_000 + "xxx." * 600)
    with Processor(ss.StandardScaler(), state, batch_size=batch_size, **SKIP) as processor:
        # Every four records have two more bad ones than good ones, and the last three make 1,001.
        problem = "up to partition 0, offset 4997 are bad, starting at partition 0, offset 3000:"
        with pytest.raises(ss.DataError, match=problem):  # noqa: PT012 - a batch ends anywhere
            for record in log:
                processor.add(record)
                if record.offset % 700 == 0:
                    processor.checkpoint()
            processor.checkpoint()
    assert offsets(state) == {0: 2_801}
    assert_has_all(process(state, log, decoder=either_format).result(), len(log))


@pytest.mark.parametrize(
    "pattern", ["x." * 1_200, "x" * 999 + "." * 999, "." * 50 + "x" * 50], ids=len
)
def test_half_of_the_records_may_be_bad(state, pattern):
    processor = process(state, log_of(pattern), **SKIP)
    assert processor.counts["bad"] == merged(state).n_samples_seen_[0] == len(pattern) / 2
    assert offsets(state) == {0: len(pattern)}


def test_earlier_runs_make_up_for_a_few_bad_records_only(state):
    log = log_of("." * 500 + "x" * 21)
    process(state, log[:500])
    process(state, log[:510], **SKIP)
    with pytest.raises(ss.DataError, match="11 of this run's 11 records are bad"):
        process(state, log, **SKIP)
    assert offsets(state) == {0: 510}


def test_the_error_tells_of_bad_records_that_a_checkpoint_has_passed(state, tmp_path):
    log = log_of("x.xx.xxxx")
    with pytest.raises(
        ss.DataError, match="new --state-dir if you also want the 1 skipped earlier"
    ):
        process(state, log, checkpoint_seconds=0, **SKIP)
    assert process(state, log, decoder=either_format).result().n_samples_seen_.tolist() == [8]
    assert_has_all(process(tmp_path / "new", log, decoder=either_format).result(), 9)


def test_giving_up_a_partition_is_an_end_too(state):
    with Processor(ss.StandardScaler(), state, **SKIP) as processor:
        for record in log_of(".x"):
            processor.add(record)
        processor.release([0])
        assert offsets(state) == {0: 2}
        processor.add(log_of("..x")[2])
        with pytest.raises(ss.DataError, match="2 of this run's 3 records are bad"):
            processor.release([0])
    assert offsets(state) == {0: 2}


@pytest.mark.parametrize("mode", ["train", "serve"])
def test_training_and_serving_fail_too(state, mode):
    estimator, options = {
        "train": (ss.ScaledRegressor(), {"target": "y"}),
        "serve": (ss.StandardScaler().fit([{"a": 1}]), {"publish": lambda *_: None}),
    }[mode]
    log = records([{"a": 1, "y": 1}] * 2 + [{"z": 1}] * 98)
    with pytest.raises(ss.DataError, match="98 of this run's 100 records are bad"):
        process(state, log, estimator, on_bad_record=lambda *_: None, **options)
    assert offsets(state) == {}


@pytest.mark.parametrize("count", [98, 4_100])
@pytest.mark.parametrize("has_letters", [False, True])
def test_the_command_fails_and_names_the_way_on(cluster, topic, state, consume, count, has_letters):
    cluster.send(topic, [{"a": 1}, {"a": 3}, *[b"?"] * count])
    flags = ["--dead-letter-topic", cluster.topic()] if has_letters else ["--skip-bad-records"]
    (flag,) = re.findall(r"pass (--\S+)", consume(*flags, status=1))
    assert read_so_far(state) <= 2
    assert f"Learned 2 records in this run; bad: {count:,}" in consume(*flags, flag)
    assert merged(state).mean_.tolist() == [2]


def test_a_rebalance_neither_passes_bad_records_nor_fails(cluster, topic, state, running):
    cluster.send(topic, [b"?"] * 4)
    first, first_run = running(**SKIP)
    wait_for(lambda: first.counts["bad"] == 4, "the bad records")
    second, second_run = running(**SKIP)
    wait_for(lambda: second.counts["bad"] == 2, "the second consumer to read its share again")
    assert read_so_far(state) == 0
    cluster.send(topic, [{"a": i} for i in range(40)])
    wait_for(lambda: read_so_far(state) == 44, "the good records")
    first.stop(), second.stop(), first_run.result(120)
    assert_has_all(second_run.result(120), 40)
