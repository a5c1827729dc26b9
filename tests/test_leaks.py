"""Nothing that is saved, exported or reported holds a value of a column that is not in use."""

import json
import pickle
import re
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streamscale as ss
from streamscale import export
from streamscale.kafka import Processor, Record
from tests.cli.conftest import command, in_a_folder_with_notes

__all__ = ["command", "in_a_folder_with_notes"]

NUMBERS, EXCLUDED = ["income", "heat"], ["salary", "diagnosis"]
# Every value of an unused column matches this: a word, a year, or the digits of a constant.
MARK = re.compile(rb"(?i)secret|1871-|86753\.?09")
AS_DOUBLE = np.float64(8675309).tobytes()


@st.composite
def tables(draw):
    """Return rows with ids, dates, and a number and a text that the user leaves out."""
    size = draw(st.sampled_from([30, 75, 300]))
    random = np.random.default_rng(draw(st.integers(0, 999)))
    shape = draw(
        st.sampled_from(["secret{}@example.org", "A SECRET note, number {}", "é-secret-{}"])
    )
    ids = np.arange(size) % draw(st.sampled_from([size, size * 9 // 10]))  # Some may repeat.
    frame = pd.DataFrame(
        {
            "email": list(map(shape.format, ids)),
            "day": [f"1871-03-{1 + row % 9:02}" for row in range(size)],
            "salary": 8675309.0,
            "diagnosis": random.choice(["secret flu", "secret gout"], size),
            "town": np.resize(["Graz", "Linz", "Wels"], size),
            "income": random.lognormal(8, 1, size).round(),
            "heat": random.normal(size=size).round(2),
            "y": np.arange(size) % 2,
        }
    )
    return frame[draw(st.permutations(list(frame)))]


def examples(count):
    return settings(max_examples=max(settings().max_examples * count // 40, 1))


def assert_clean(content):
    content = content.encode() if isinstance(content, str) else content
    assert b"income" in content or b"town" in content
    assert not MARK.search(content)
    assert AS_DOUBLE not in content


def assert_saved_clean(estimator):
    estimator.save("saved.json")
    assert_clean(Path("saved.json").read_bytes())
    assert_clean(json.dumps(estimator.to_dict()))
    assert_clean(pickle.dumps(estimator))


def assert_exported_clean(estimator):
    assert_clean(export.to_python(estimator))
    assert_clean(export.to_sql(estimator))
    assert_clean(export.to_onnx(estimator).SerializeToString())


WHOLE_TABLE = {
    "table": lambda: ss.Preprocessor(exclude=EXCLUDED),
    "ordinal": lambda: ss.Preprocessor(categorical=ss.OrdinalEncoder(), exclude=EXCLUDED),
    "among": lambda: ss.Preprocessor(columns=["email", "day", "town", "income"]),
    "no-encoder": lambda: ss.Preprocessor(categorical="passthrough", exclude=["salary"]),
    "steps": lambda: ss.Preprocessor(
        [ss.RobustScaler(columns=["income"])], numeric=ss.GroupedScaler(by="town"), exclude=EXCLUDED
    ),
}
TRANSFORMERS = WHOLE_TABLE | {
    "standard": lambda: ss.StandardScaler(columns=NUMBERS),
    "window": lambda: ss.MinMaxScaler(window_size=20, columns=NUMBERS),
    "quantile": lambda: ss.QuantileTransformer(columns=NUMBERS),
    "onehot": lambda: ss.OneHotEncoder(columns=["town"]),
    "grouped": lambda: ss.GroupedScaler(by="town", columns=NUMBERS),
}
MODELS = {
    "binary": lambda scaler, **rest: ss.ScaledClassifier(scaler, **rest),
    "softmax": lambda scaler, **rest: ss.ScaledClassifier(scaler, ss.SoftmaxRegression(), **rest),
    "regressor": lambda scaler, **rest: ss.ScaledRegressor(scaler, **rest),
}


def each(makers):
    return pytest.mark.parametrize("make", makers.values(), ids=makers)


@each(TRANSFORMERS)
@examples(3)
@given(frame=tables(), cut=st.integers(0, 30), is_frozen=st.booleans())
def test_a_transformer(make, frame, cut, is_frozen):
    frame = frame.drop(columns="y")
    transformer = make().partial_fit(frame[:cut]).partial_fit(frame[cut:].to_dict("records"))
    assert_saved_clean(transformer.freeze() if is_frozen else transformer)
    assert_exported_clean(transformer)
    for step in getattr(transformer, "steps_", ()):
        assert not MARK.search(pickle.dumps(step))


@each(WHOLE_TABLE)
@examples(5)
@given(
    frame=tables(),
    kind=st.sampled_from(list(MODELS)),
    is_streaming=st.booleans(),
    freeze_after=st.sampled_from([None, 25, 30]),
)
def test_a_model(make, frame, kind, is_streaming, freeze_after):
    model, X, y = MODELS[kind](make(), freeze_after=freeze_after), frame.drop(columns="y"), frame.y
    assert_saved_clean(model.partial_fit(X, y) if is_streaming else model.fit(X, y, epochs=1))
    assert_exported_clean(model)


@each({name: TRANSFORMERS[name] for name in ("table", "standard", "grouped", "steps")})
@examples(4)
@given(frame=tables(), kind=st.sampled_from([None, *MODELS]), restart=st.integers(30, 300))
def test_a_checkpoint(make, frame, kind, restart):
    options = {} if kind is None else {"target": "y"}
    with tempfile.TemporaryDirectory() as folder:
        for rows in (frame[:restart], frame):
            estimator = make() if kind is None else MODELS[kind](make())
            with Processor(estimator, folder, **options) as processor:
                for offset, row in enumerate(rows.to_dict("records")):
                    processor.add(Record(0, offset, json.dumps(row).encode()))
            (checkpoint,) = Path(folder).glob("*.json")
            assert_clean(checkpoint.read_bytes())
        assert_saved_clean(processor.result())


METHODS = [
    "--exclude salary,diagnosis",
    "--columns income,heat --method robust",
    "--exclude salary,diagnosis --by town",
    "--exclude salary,diagnosis --method onehot",
    "--exclude salary,diagnosis --method quantile:income --method ordinal",
]


def write(frame, suffix):
    if suffix == "jsonl":
        frame.to_json("data.jsonl", orient="records", lines=True)
    else:
        getattr(frame, f"to_{suffix}")(f"data.{suffix}", index=False)
    return f"data.{suffix}"


@pytest.mark.parametrize("flags", METHODS)
@examples(4)
@given(
    frame=tables(),
    suffix=st.sampled_from(["csv", "parquet", "jsonl"]),
    job=st.sampled_from(
        ["fit", "fit --freeze", "fit --incremental", "train --target y --epochs 1"]
    ),
)
def test_a_command(command, flags, frame, suffix, job):
    (saved := Path("saved.json")).unlink(missing_ok=True)
    command(f"{job} {write(frame, suffix)} {flags} -o {saved}")
    assert_clean(saved.read_bytes())
    assert_exported_clean(saved)


@pytest.mark.slow
@pytest.mark.parametrize("flags", [METHODS[0], METHODS[3]])
@examples(1)
@given(frame=tables())
def test_a_report(command, flags, frame):
    data, test = write(frame, "csv"), write(frame[::2], "jsonl")
    for job in (
        f"fit {data} {flags} -o scaler.json",
        f"train {data} {flags} --target y --epochs 1 --test {test} -o m.json",
        f"evaluate m.json {data}",
        f"drift scaler.json {data}",
    ):
        command(f"{job} --report report.html")
        assert_clean(Path("report.html").read_bytes())
