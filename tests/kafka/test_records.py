"""Decoding, bad records and the choice of features, with no broker."""

import math

import pytest

import streamscale as ss
from streamscale.kafka import Processor, Record, fields
from tests.kafka.support import (
    assert_matches,
    each_batch_size,
    events,
    merged,
    offsets,
    position,
    process,
    records,
)

BAD = [
    (b"{oops", "is not JSON"),
    (b"", "is not JSON"),
    (b'{"a": 1} {"a": 2}', "is not JSON"),
    (b'{"id": "\xff"}', "not UTF-8"),
    (b"[" * 100_000, "is not JSON"),
    (b"[1, 2]", "is not an object"),
    (b"null", "is not an object"),
    (b'{"new": 1, "a": "3,5"}', "field 'a': '3,5' is not a number"),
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
    assert "More features (from partition 0, offset 190): 'late'" in caplog.text


@each_batch_size
@pytest.mark.parametrize("skips", [False, True])
def test_a_field_that_turns_from_text_to_numbers_stops_the_run(state, batch_size, skips):
    log = records([{"a": "1", "b": 0}] * 100 + [{"a": 2, "b": 1}] * 100)
    options = {"batch_size": batch_size, "skip_bad_records": skips}
    process(state, log[:50], **options)
    with pytest.raises(ss.DataError, match=r"'a' .* offset 100, but not in partition 0, offset 0"):
        process(state, log, **options)
    assert offsets(state) == {0: 100}
    scaler = process(state, log, exclude="a", **options).result()
    assert scaler.summary()[["count", "mean"]].T.to_dict("list") == {"b": [200, 0.5]}
    with pytest.raises(ss.SettingsError, match="was made with exclude"):
        process(state, log, **options)


@pytest.mark.parametrize("kind", [ss.StandardScaler, ss.Preprocessor])
@pytest.mark.parametrize("value", ["oops", True, "3.5", "NA", ""])
@pytest.mark.parametrize("restart", [0, 1, 2])
def test_the_first_record_of_a_partition_is_judged_like_any_other(tmp_path, kind, value, restart):
    rows = [{"a": a, "b": b} for b, a in enumerate([1, value, 2, 4, 8, 16])]
    found = []
    for partitions in 1, 2:
        log, problems = records(rows, partitions), []
        options = {"on_bad_record": lambda _, why, kept=problems: kept.append(why)}
        for stop in (restart, None):
            processor = process(tmp_path / str(partitions), log[:stop], kind(), **options)
        found.append((problems, processor.result().transform_one({"a": 20, "b": 30})))
    assert found[1] == (found[0][0], pytest.approx(found[0][1], rel=1e-13))
    assert len(problems) == (value in ("oops", True))


@each_batch_size
@pytest.mark.parametrize("later", [[1, 3], ["x", "y"]])
def test_an_empty_text_decides_no_kind_where_text_is_encoded(state, batch_size, later):
    rows = [{"b": b, "a": a} for b, a in enumerate(["", " ", "", *later, ""])]
    for stop in (2, None):
        processor = process(state, records(rows)[:stop], ss.Preprocessor(), batch_size=batch_size)
    expected = ss.Preprocessor().fit(
        [row | {"a": row["a"] if row["a"] in later else None} for row in rows]
    )
    assert processor.result().transform_one(rows[3]) == pytest.approx(
        expected.transform_one(rows[3]), rel=1e-13
    )


def test_text_before_the_first_number_is_a_bad_record_once_the_features_are_named(tmp_path):
    log = records([{"a": "oops", "b": 0}, {"a": 1, "b": 5}, {"a": 3, "b": 7}])
    with pytest.raises(ss.DataError, match="new --state-dir and name the features in --columns"):
        process(tmp_path / "open", log, skip_bad_records=True)
    named = ss.StandardScaler(columns=["a", "b"])
    assert process(tmp_path / "new", log, named, skip_bad_records=True).result().mean_.tolist() == [
        2,
        6,
    ]


@pytest.mark.parametrize("values", [("1", 2), (2, "1")])
def test_a_field_that_was_learned_as_text_in_only_one_partition_stops_the_run(tmp_path, values):
    log = records([{"a": value, "b": 0} for value in values] * 3, partitions=2)
    problem = r"field 'a' is a number in partition.*, but not in partition"
    text_first = sorted(log, key=lambda record: values[record.partition] == 2)
    for _ in range(2):
        with pytest.raises(ss.DataError, match=problem):
            process(tmp_path / "alone", text_first)

    def share_with_another_reader():
        with Processor(ss.StandardScaler(), tmp_path / "shared") as first:
            first.add(log[0])
            process(tmp_path / "shared", log[1:2])

    with pytest.raises(ss.DataError, match=problem):
        share_with_another_reader()


@each_batch_size
def test_a_word_for_missing_does_not_make_a_field_text(tmp_path, batch_size):
    blank = [{"a": word, "b": 0} for word in ("NA", "", None, "null") * 5]
    log = records([*blank, {"a": 1, "b": 0}, {"a": "NA"}, {"a": 3}])
    summary = process(tmp_path / "a", log, batch_size=batch_size).result().summary()
    assert summary.loc["a", ["count", "missing", "mean"]].tolist() == [2, 21, 2]
    with pytest.raises(ss.DataError, match="but not in partition 0, offset 20"):
        process(tmp_path / "b", records([*blank, {"a": "x"}, {"a": 1}]), batch_size=batch_size)


def test_named_features_take_booleans(state):
    log = records([{"ok": True, "n": 1}, {"ok": False, "n": "x"}])
    assert process(state, log, ss.StandardScaler(columns=["ok"])).result().mean_.tolist() == [0.5]


@pytest.mark.parametrize("kind", [ss.StandardScaler, ss.Preprocessor])
def test_a_named_feature_that_no_record_has_is_an_error_until_one_has_it(state, kind):
    log = records([{"a": 1}, {"a": 3}, {"late": 5}])
    for _ in range(2):
        with pytest.raises(ss.DataError, match=r"no record has had a \w+ in 'late'"):
            process(state, log[:2], kind(columns=["a", "late"]))
    assert process(state, log, kind(columns=["a", "late"])).counts["records"] == 1


def test_a_feature_that_has_left_the_window_is_no_misspelled_one(state):
    log = records([{"a": 1, "b": 1}] + [{"a": 2}] * 5)
    scaler = ss.StandardScaler(columns=["a", "b"], window_size=3)
    assert process(state, log, scaler).result().mean_[0] == 2


def test_endless_new_fields_are_refused_even_when_skipping(state, monkeypatch):
    monkeypatch.setattr(fields, "MOST_FIELDS", 20)
    with pytest.raises(ss.SettingsError, match="more than 20 different fields"):
        process(state, records([{f"k{i}": 1} for i in range(30)]), skip_bad_records=True)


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


def test_a_decoders_own_error_is_given_the_records_place(state):
    with pytest.raises(KeyError) as caught:
        process(state, [Record(2, 7, "x")], decoder={}.__getitem__)
    assert caught.value.__notes__ == ["while decoding partition 2, offset 7"]


def test_a_value_that_is_already_decoded_asks_for_a_decoder(state):
    log = [Record(0, 0, {"a": 3})]
    with pytest.raises(ss.SettingsError, match="got dict; pass a decoder"):
        process(state, log, skip_bad_records=True)
    assert process(state, log, decoder=dict).result().mean_.tolist() == [3]


@pytest.mark.parametrize("odd", [{1: "text"}, {b"b": 2.0}], ids=repr)
def test_a_field_whose_name_is_not_text_is_a_bad_record(state, odd):
    log = [Record(0, 0, {"a": 1}), Record(0, 1, {"a": 2} | odd)]
    with pytest.raises(ss.DataError, match="offset 1: the name of a field must be text"):
        process(state, log, decoder=dict)
    assert merged(state).mean_.tolist() == [1]


def test_a_run_that_may_never_end_is_told_early_of_a_feature_that_no_record_has(state, caplog):
    with Processor(ss.StandardScaler(columns=["a", "b", "late"]), state) as processor:
        for record in records([{"a": 1}, {"b": 1}], partitions=2):
            processor.add(record)
        processor.checkpoint()
        assert "this run will fail: no record has had a number in 'late';" in caplog.text
        processor.add(Record(0, 1, b'{"late": 1}'))
    assert caplog.text.count("no record has had") == 1
