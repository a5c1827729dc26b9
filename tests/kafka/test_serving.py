"""Serving a scaler or a model, with no broker."""

import datetime
import json

import numpy as np
import pandas as pd
import pytest

import streamscale as ss
from streamscale.kafka import Processor, Record, serving
from tests.kafka.support import (
    NAMES,
    events,
    labelled,
    offsets,
    process,
    records,
)


def serve(folder, values, estimator, **options):
    sent = []
    process(folder, records(values), estimator, publish=lambda _, v: sent.append(v), **options)
    return sent


def test_serving_changes_only_the_features(state):
    scaler = ss.StandardScaler().fit([{"a": 0, "b": 0}, {"a": 2, "b": 4}])
    rest = (
        rb'"price": 0.10000000000000000001, "id": 9007199254740993, "in": {"x": [1.50, NaN]}, '
        + '"text": "é\\ud800"}'.encode()
    )
    values = [b'{"b": 6e0, "a": 1, ' + rest, None, b'{"a": NaN}', b'{"a": null, "b": 2}']
    assert serve(state, values, scaler) == [
        b'{"b": 2.0, "a": 0.0, ' + rest,
        b'{"a": null}',
        b'{"a": null, "b": 0.0}',
    ]
    assert not list(state.glob("*.json"))


def test_a_model_is_served_and_records_that_it_cannot_take_are_bad(state):
    rows, _, y = labelled(100)
    model, problems = ss.ScaledClassifier().fit(pd.DataFrame(rows)[NAMES], y), []
    bad = [{"z": 1}, {"a": 1, "prediction": 0}, {"a": "one"}]
    sent = serve(
        state, bad + rows, model, on_bad_record=lambda _, problem: problems.append(problem)
    )
    served = pd.DataFrame(map(json.loads, sent))
    assert served.drop(columns=["prediction", "probability"]).equals(pd.DataFrame(rows))
    assert served["prediction"].tolist() == model.predict(rows).tolist()
    np.testing.assert_allclose(served["probability"], model.predict_proba(rows)[:, 1], rtol=1e-12)
    assert len(problems) == 3


def test_other_values_than_jsons_need_an_encoder(state):
    scaler, day = ss.MaxAbsScaler().fit([{"a": 4}]), datetime.timedelta(1)
    options = {"decoder": lambda _: {"a": 1, "day": day}, "skip_bad_records": True}
    with pytest.raises(ss.SettingsError, match="pass an encoder"):
        serve(state, [b""], scaler, **options)
    assert serve(state, [b""], scaler, encoder=dict, **options) == [{"a": 0.25, "day": day}]


@pytest.mark.parametrize("value", [np.float32(-999.9), float("inf"), "-999.90"], ids=repr)
def test_a_remembered_na_is_missing_however_a_decoder_gives_it(state, tmp_path, value):
    (path := tmp_path / "rows.csv").write_text("x\n1\n3\n")
    scaler = ss.fit_file(path, na=["-999.9", "inf"])
    assert serve(state, [b""], scaler, decoder=lambda _: {"x": value}) == [b'{"x": null}']


def test_no_position_is_saved_until_its_output_is_safe(state):
    def flush():
        raise ConnectionError

    with pytest.raises(ConnectionError):
        serve(state, [{"a": 1}], ss.StandardScaler().fit([{"a": 1}]), flush=flush)
    assert offsets(state) == {}


@pytest.mark.parametrize("batch_size", [500, 5_000])
def test_drift_is_told_once_when_it_begins_and_when_it_ends(batch_size, state, caplog):
    scaler = ss.StandardScaler(columns=NAMES).fit(events(5_000)[0])
    rows = events(8_000, seed=1)[0]
    rows[2_000:6_000] = [row | {"a": row["a"] + 3} for row in rows[2_000:6_000]]
    serve(state, rows, scaler, batch_size=batch_size, batch_seconds=600, checkpoint_seconds=600)
    begins, ends = [message for message in caplog.messages if "drift" in message]
    assert begins.startswith("the input has drifted in 'a', over the last 2,000 records")
    assert ends == "The input no longer drifts"


def test_serving_uses_the_positive_label_and_a_strict_model_refuses_a_misspelt_field(state, caplog):
    rows, X, y = labelled(100)
    frame, problems = pd.DataFrame(X, columns=NAMES), []
    model = ss.ScaledClassifier(positive="no", threshold=0.9, strict=True).partial_fit(frame, y)
    values = [*rows, {"a": 1, "b": 2, "C": 3}]
    with caplog.at_level("INFO", "streamscale"):
        sent = serve(
            state, values, model, on_bad_record=lambda _, problem: problems.append(problem)
        )
    served = pd.DataFrame(map(json.loads, sent))
    np.testing.assert_allclose(served["probability"], model.predict_proba(frame)[:, 0], rtol=1e-13)
    assert ((served["prediction"] == "no") == (served["probability"] > 0.9)).all()
    assert "of 'no'; that label is predicted where it exceeds 0.9" in caplog.text
    assert ["lacks 'c', and has 'C'" in problem for problem in problems] == [True]


ODD_RECORDS = [
    b"{}",
    b'{"id": 1}',
    b'{"x": null, "town": null}',
    b'{"x": 1}',
    b'{"x": "one", "town": "a"}',
    b'{"x": 1e999, "town": "a"}',
    b'{"x": 1, "town": ["a"]}',
    b'{"x": 1, "town": "a", "probability": null}',
    b'{"x": 1, "town": "a"',
]


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("odd", [None, *ODD_RECORDS])
def test_records_that_only_gain_fields_are_served_as_parsed_ones_are(
    odd, strict, tmp_path, monkeypatch
):
    rows = [{"x": i % 7 - 0.5, "town": ["a", "é", 7][i % 3]} for i in range(60)]
    labels = ['"%b"' if i % 3 else "é" for i in range(60)]
    model = ss.ScaledClassifier(ss.Preprocessor(), strict=strict).fit(rows, labels)
    values = [json.dumps(row, ensure_ascii=False, indent=1).encode() for row in rows]
    values += [odd, b'{"town":7.0,"in":{"a, b":[1.50,NaN]},"x":"2"}']
    spliced, with_fields = [], serving.with_fields
    monkeypatch.setattr(serving, "with_fields", lambda *a: spliced.append(a) or with_fields(*a))

    def outcomes(name, kind):
        found = {}
        with Processor(
            model,
            tmp_path / name,
            publish=lambda record, value: found.update({record.offset: value}),
            on_bad_record=lambda record, _: found.update({record.offset: "bad"}),
        ) as processor:
            for offset, value in enumerate(values):
                processor.add(Record(offset % 3, offset, value and kind(value)))
        return found

    # The kernel reads only bytes.
    parsed = outcomes("text", bytes.decode)
    assert not spliced
    assert outcomes("bytes", bytes) == parsed
    assert spliced or odd is not None
