"""Nested fields by their dotted names, and one set of rules for a topic and its dump."""

import contextlib
import json
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streamscale as ss
from streamscale.files.json import kernel
from streamscale.files.streams import blocks
from streamscale.kafka import modes
from streamscale.kafka.fields import Fields
from streamscale.table.schema import Schema
from tests.kafka.support import each_batch_size, process, records
from tests.kafka.test_serving import serve


def dump(folder, rows):
    (path := Path(folder, "dump.jsonl")).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def means(scaler):
    return dict(zip(scaler.feature_names_in_, scaler.mean_.tolist(), strict=True))


CHANGES = [
    {"op": "c", "ts": 1, "before": None, "after": {"id": 1, "total": 10, "n": "3", "town": "Graz"}},
    {"op": "d", "ts": 2, "before": {"id": 1, "total": 10}, "after": None},
    {"op": "c", "ts": 6, "before": None, "after": {"id": 2, "total": 30, "n": "5", "town": "Linz"}},
]


@each_batch_size
def test_nested_fields_and_numbers_in_quotes_can_be_named(state, tmp_path, batch_size):
    scaler = ss.StandardScaler(columns=["after.total", "after.n"])
    learned = process(state, records(CHANGES), scaler, batch_size=batch_size).result()
    expected = {"after.total": 20, "after.n": 4}
    assert means(learned) == means(ss.fit_file(dump(tmp_path, CHANGES), scaler)) == expected


def test_naming_one_field_of_an_object_makes_the_others_candidates(state, tmp_path):
    left_out, path = ["after.id", "after.n"], dump(tmp_path, CHANGES)
    learned = process(state, records(CHANGES), exclude=left_out).result()
    assert (
        means(learned) == means(ss.fit_file(path, exclude=left_out)) == {"ts": 3, "after.total": 20}
    )
    assert (
        means(process(tmp_path / "b", records(CHANGES)).result())
        == means(ss.fit_file(path))
        == {"ts": 3}
    )


def test_a_nested_field_can_be_the_target_a_key_or_a_category(state, tmp_path):
    rows = [
        {
            "source": {"db": [1]},
            "after": {"m": i % 2, "x": i, "t": "ab"[i % 3 > 0], "y": str(2 * i)},
        }
        for i in range(60)
    ]
    flat = pd.json_normalize(rows).drop(columns="source.db")
    y = flat.pop("after.y").astype(float)

    def model():
        return ss.ScaledRegressor(ss.Preprocessor(numeric=ss.GroupedScaler(by="after.m")))

    trained = process(state, records(rows), model(), target="after.y").result()
    np.testing.assert_allclose(
        trained.predict(flat), model().partial_fit(flat, y).predict(flat), 1e-9
    )
    served = list(map(json.loads, serve(tmp_path / "serve", rows, trained)))
    assert [row.pop("prediction") for row in served] == pytest.approx(trained.predict(flat))
    assert served == rows


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        (
            {"a": {"u": 1, "x": 4, "t": "p", "v": {}}, "z": 1},
            {"a": {"u": 1, "x": 2.0, "t=p": 1, "t=q": 0, "v": {}}, "z": 1},
        ),
        ({"a.x": 4, "a": {"x": 9, "t": "q"}}, {"a.x": 2.0, "a": {"x": 9, "t=p": 0, "t=q": 1}}),
        ({"a": {"t": "q"}}, {"a": {"t=p": 0, "t=q": 1, "x": 0.0}}),
        ({"a.t": "q"}, {"a.t=p": 0, "a.t=q": 1, "a.x": 0.0}),
        ({"z": 1, "a": None}, {"z": 1, "a": None}),
    ],
)
def test_a_result_is_written_where_its_value_stood(record, expected, state, tmp_path):
    scaler = ss.Preprocessor(numeric=ss.StandardScaler(impute=True))
    scaler.fit([{"a.x": 1, "a.t": "p"}, {"a.x": 3, "a.t": "q"}])
    assert [value.decode() for value in serve(state, [record], scaler)] == [json.dumps(expected)]
    ss.transform_file(
        scaler, dump(tmp_path, [record, {"a.x": 1, "a.t": "p"}]), tmp_path / "out.jsonl"
    )
    assert (tmp_path / "out.jsonl").read_text().splitlines()[0] == json.dumps(expected)


def test_serving_reads_as_missing_what_the_scaler_remembers(state, tmp_path):
    rows = [{"x": 1, "y": 0}, {"x": -200, "y": 2}, {"x": "off", "y": 4}, {"x": 3, "y": 0}]
    scaler = ss.fit_file(dump(tmp_path, rows), na=[-200, "off", "y=0"])
    expected = [[-1, None], [None, -1], [None, 1], [1, None]]
    assert [list(json.loads(value).values()) for value in serve(state, rows, scaler)] == expected


def test_nested_records_take_the_kernel_from_a_topic_and_from_a_file(tmp_path, monkeypatch):
    texts = [json.dumps(row).encode() for row in CHANGES]
    fields = Fields(Schema(("after.total", "after.n"), ("after.town",)), ["after.total", "after.n"])
    batch = fields.read_json(texts)
    np.testing.assert_array_equal(batch.numbers, [[10, 3], [np.nan, np.nan], [30, 5]])
    assert batch.cells == {"after.town": ["Graz", None, "Linz"]}
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 2048)
    read, results = kernel.read_joined, []
    monkeypatch.setattr(
        kernel, "read_joined", lambda *a, **k: results.append(read(*a, **k)) or results[-1]
    )
    assert means(ss.fit_file(dump(tmp_path, CHANGES * 30), columns="after.total")) == {
        "after.total": 20
    }
    assert results
    assert None not in results


def test_a_record_with_a_new_field_does_not_pay_for_all_the_others(state, monkeypatch):
    widths, apply = [], modes.Learn.apply
    monkeypatch.setattr(
        modes.Learn, "apply", lambda *given: widths.append(len(given[2].names)) or apply(*given)
    )
    scaler = process(state, records([{"x": i, f"k{i}": i + 2} for i in range(400)])).result()
    assert scaler.n_samples_seen_.tolist() == [400] + [1] * 400
    assert scaler.n_missing_.tolist() == [0] + [399] * 400
    assert set(widths[100:]) == {2}


NAMES = ["x", "a.x", "a.b.x", "b.x"]
good = st.none() | st.integers(-999, 999) | st.floats(-1e9, 1e9) | st.booleans()
good |= st.sampled_from(["3", " -2.5e1 ", "NA", "", "1 200", float("nan")])
values = st.one_of(good, good, good, st.sampled_from(["off", "1,5", [1], {"x": 1}, float("inf")]))
keys = st.sampled_from(["x", "b.x", "a.x", "é"])
objects = st.recursive(
    st.dictionaries(keys, values, max_size=3),
    lambda inner: st.builds(
        lambda own, nested: own | nested,
        st.dictionaries(keys, values, max_size=3),
        st.dictionaries(
            st.sampled_from(["a", "b", "a.b"]), inner | st.none() | st.just(7), max_size=2
        ),
    ),
    max_leaves=6,
)


def found_in(record, name):
    """Return the values that a dotted name can mean, with the one that counts first."""
    inner = [
        value
        for key, part in record.items()
        if isinstance(part, dict) and name.startswith(f"{key}.")
        for value in found_in(part, name[len(key) + 1 :])
    ]
    return [record[name], *inner] if name in record else inner


def as_number(value):
    if value in (None, "NA", ""):
        return np.nan
    number = float(value.replace(" ", "") if isinstance(value, str) else value)
    if np.isinf(number):
        raise ValueError(value)
    return number


@settings(max_examples=3 * settings.default.max_examples)
@given(
    st.lists(objects, max_size=12), st.sampled_from([1, 3, 100]), st.sampled_from([2, 100, 10_000])
)
def test_a_topic_and_its_dump_give_the_same_scaler(rows, batch_size, block_bytes):
    good_rows = [dict.fromkeys(NAMES, 1.0) | {"é": 0}] * (len(rows) + 1)  # Most must be good.
    rows, table = [*good_rows, *rows], []
    for row in rows:
        with contextlib.suppress(TypeError, ValueError):
            table.append([as_number([*found_in(row, name), None][0]) for name in NAMES])
    expected, scaler = pd.DataFrame(table, columns=NAMES), ss.StandardScaler(columns=NAMES)
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.object(blocks, "BLOCK_BYTES", block_bytes),
    ):
        from_file = ss.fit_file(dump(folder, rows), scaler, skip_bad_rows=True)
        options = {"batch_size": batch_size, "skip_bad_records": True}
        from_topic = process(Path(folder, "state"), records(rows, 2), scaler, **options).result()
    for learned in from_file, from_topic:
        assert learned.n_samples_seen_.tolist() == expected.count().tolist()
        assert learned.n_missing_.tolist() == expected.isna().sum().tolist()
        np.testing.assert_allclose(learned.mean_, expected.mean(), rtol=1e-12, atol=1e-6)
        assert learned.data_max_.tolist() == expected.max().tolist()


def test_a_boolean_can_be_what_means_missing(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 2048)
    path = dump(tmp_path, [{"x": 10}, {"x": 20}, {"x": True}] * 200)
    for columns in None, "x":
        assert means(ss.fit_file(path, columns=columns, na="true")) == {"x": 15}


def test_numbers_long_after_a_list_are_not_left_unscaled_in_silence(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 2048)
    rows = [{"x": 1, "e": []}, *[{"x": 1, "e": None}] * 300, *[{"x": 1, "e": 2}] * 300]
    with pytest.raises(ss.DataError, match="column 'e'"):
        ss.fit_file(dump(tmp_path, rows))


@pytest.mark.parametrize(
    "scaler",
    [
        ss.Preprocessor(columns=["x", "c", "f", "zip"]),
        ss.Preprocessor(
            [ss.OneHotEncoder(columns=["c"])], categorical="passthrough", columns=["x", "c", "f"]
        ),
        ss.Preprocessor([ss.MinMaxScaler(columns=["f", "x"])], categorical="passthrough"),
    ],
)
def test_a_topic_and_its_dump_agree_beside_categories(scaler, state, tmp_path):
    rows = [{"x": str(i / 2), "c": "ab"[i % 2], "f": i % 3 == 0, "zip": "007"} for i in range(9)]
    from_file, from_topic = (
        ss.fit_file(dump(tmp_path, rows), scaler),
        process(state, records(rows), scaler).result(),
    )
    frame = pd.DataFrame(rows).astype({"x": float})
    pd.testing.assert_frame_equal(from_topic.transform(frame), from_file.transform(frame))
    assert from_topic.transform(frame).x.max() < 2


def test_a_deletion_may_be_the_first_record_of_groups(state):
    scaler = ss.GroupedScaler(by="after.town", columns=["after.total"])
    assert process(state, records(CHANGES[1:]), scaler).counts["records"] == 2


def test_a_category_is_served_as_it_was_learned_however_its_number_is_written(state, tmp_path):
    log = [b'{"c": 1.0E7}', b'{"c": 2}']
    encoder = process(state, records(log), ss.OrdinalEncoder(columns=["c"])).result()
    assert {json.loads(value)["c"] for value in serve(tmp_path / "serve", log, encoder)} == {2, 3}


@pytest.mark.parametrize("n_before", [0, 500])
def test_a_prediction_does_not_replace_an_object_of_its_name(n_before, tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 2048)
    flat, nested = {"prediction.score": 1}, {"prediction": {"score": 1}}
    model = ss.ScaledClassifier().fit([{"prediction.score": 0}, flat], [0, 1])
    assert ss.predict_file(model, dump(tmp_path, [flat] * 500), tmp_path / "out.jsonl") == 500
    with pytest.raises(ss.DataError, match="already has a column 'prediction'"):
        ss.predict_file(model, dump(tmp_path, [flat] * n_before + [nested]), tmp_path / "out.jsonl")
    with pytest.raises(ss.DataError, match="already has a field 'prediction'"):
        serve(tmp_path / "state", [flat] * n_before + [nested], model)
