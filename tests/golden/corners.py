"""Saved states that the ordinary cases do not reach, and what the release that saved them gave.

`python -m tests.golden.corners` wrote `corners-v1` with commit ab59ef7 installed. It uses only
public names, so any release can run it. The files never change.
"""

import json
import pickle
import shutil
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import streamscale as ss
from streamscale.kafka import Processor, Record
from tests.golden.cases import PLAIN_SGD

FOLDER = Path(__file__).with_name("corners-v1")


def table(start, stop):
    i = np.arange(start, stop)
    return np.column_stack([i * 7919 % 10007 / 8, np.where(i % 5 == 2, np.nan, i % 11), i % 2])


def labels(start, stop):
    return ["yes" if i % 11 > 4 else "no" for i in range(start, stop)]


def rows(start, stop):
    return [dict(zip("abc", row, strict=True)) for row in table(start, stop).tolist()]


def row_by_row(model, stop):
    """Train on rows that gain a feature late, so that the early weights in the path lack it."""
    for i, (row, label) in enumerate(zip(rows(0, stop), labels(0, stop), strict=True)):
        model.learn_one({"b": row["b"]} | (row if i > stop // 2 else {}), label)
    return model


def from_a_file(job, *arguments):
    with tempfile.TemporaryDirectory() as folder:
        pairs = zip(labels(0, 40), table(0, 40), strict=True)
        lines = [f"{y},{a},{b},{c}" for y, (a, b, c) in pairs]
        Path(folder, "data.csv").write_text("\n".join(["y,a,b,c", *lines]))
        return job(Path(folder, "data.csv"), *arguments)


def frozen_scaler():
    return ss.RobustScaler(impute=True).fit(rows(0, 30)).freeze()


def plain_layer():
    return ss.SingleLayer(**PLAIN_SGD)


CASES = {
    "unfitted": lambda: ss.MinMaxScaler(window_size=5),
    "unnamed": lambda: ss.StandardScaler().fit(table(0, 20)),
    "from-a-file": lambda: from_a_file(partial(ss.fit_file, columns=list("abc"))),
    "passing-through": lambda: ss.MaxAbsScaler(columns=["c", "a"]).fit(rows(0, 20)),
    "window-unfilled": lambda: ss.MeanNormalizer(window_size=25).fit(rows(0, 20)),
    "one-label": lambda: ss.SingleLayer().partial_fit(rows(0, 4), labels(0, 4)),
    "long-history": lambda: row_by_row(ss.ScaledClassifier(), 2500),
    "model-unnamed": lambda: ss.ScaledClassifier(layer=plain_layer()).fit(
        table(0, 20), labels(0, 20), epochs=3
    ),
    "model-frozen": lambda: row_by_row(ss.ScaledClassifier(frozen_scaler()), 20),
    "model-window": lambda: row_by_row(ss.ScaledClassifier(ss.StandardScaler(window_size=7)), 20),
    "model-decay": lambda: row_by_row(ss.ScaledClassifier(ss.StandardScaler(halflife=3)), 20),
    "model-from-a-file": lambda: (
        from_a_file(partial(ss.train_file, layer=plain_layer()), "y").model
    ),
}


def answers(estimator):
    """Learn on, and return what the estimator then gives and tells."""
    is_unnamed = hasattr(estimator, "n_features_in_") > hasattr(estimator, "feature_names_in_")
    make = table if is_unnamed else rows
    estimator.partial_fit(make(3000, 3010), labels(3000, 3010))
    if hasattr(estimator, "decision_function"):
        told = [estimator.losses, estimator.w_history.ravel()]
        return np.concatenate([estimator.decision_function(make(3, 6)), *told]).tolist()
    scaled = estimator.transform(table(3, 6)[:, : estimator.n_features_in_])
    return np.concatenate([scaled.ravel(), estimator.summary().to_numpy().ravel()]).tolist()


KAFKA_CASES = {
    "robust": lambda: (ss.RobustScaler(), {}),
    "window": lambda: (ss.StandardScaler(window_size=7, columns=["b", "a", "c"]), {}),
    "frozen-start": lambda: (ss.ScaledClassifier(frozen_scaler()), {"target": "y"}),
    "freeze-after": lambda: (ss.ScaledClassifier(freeze_after=25), {"target": "y"}),
}


def consume(name, folder, stop):
    estimator, options = KAFKA_CASES[name]()
    with Processor(estimator, folder, topic="events", **options) as processor:
        for offset, (row, label) in enumerate(zip(rows(0, stop), labels(0, stop), strict=True)):
            processor.add(Record(0, offset, json.dumps(row | {"y": label}).encode()))
    return processor


if __name__ == "__main__":
    FOLDER.mkdir()
    made = {name: make() for name, make in CASES.items()}
    for name, estimator in made.items():
        estimator.save(FOLDER / f"{name}.json")
    only_pickled = {
        "training": from_a_file(ss.train_file, "y"),
        "pandas-output": ss.StandardScaler().fit(rows(0, 9)).set_output(transform="pandas"),
        "record": Record(1, 2, b"{}"),
    }
    (FOLDER / "all.pickle").write_bytes(pickle.dumps(made | only_pickled, protocol=5))
    given = {name: answers(estimator) for name, estimator in made.items()}
    for name in KAFKA_CASES:
        consume(name, FOLDER / "kafka" / name, 20)
        (FOLDER / "kafka" / name / ".trainer.lock").unlink(missing_ok=True)
        with tempfile.TemporaryDirectory() as folder:
            copy = shutil.copytree(FOLDER / "kafka" / name, Path(folder, name))
            given[f"kafka/{name}"] = answers(consume(name, copy, 30).result())
    (FOLDER / "answers.txt").write_text(json.dumps(given) + "\n")
