"""Mixed tables, file jobs and topics as format 1 saved them, and the answers that they gave.

`python -m tests.golden.modes` wrote `modes-v1` with commit 0b3af03 installed. It uses only public
names, so any release can run it. The files never change.
"""

import contextlib
import json
import pickle
import shutil
import tempfile
from pathlib import Path

import pandas as pd

import streamscale as ss
from streamscale.kafka import Processor, Record

FOLDER = Path(__file__).with_name("modes-v1")
TARGETS = ["churned", "tier", "spend"]


def rows(start, stop):
    """Return customers. The town "Steyr" is rare, and no email repeats."""
    return [
        {
            "email": f"user{i}@example.org",
            "day": f"2031-01-{1 + i % 28:02}",
            "town": "Steyr" if i == 7 else ["Graz", "Linz", "Wels", None][i * i % 7 % 4],
            "autopay": i % 3 == 0,
            "income": 900 + i * 7919 % 10007 / 8,
            "visits": None if i % 5 == 2 else float(i % 11),
            "churned": "yes" if i % 11 > 4 else "no",
            "tier": ["low", "middle", "high"][i % 11 // 4],
            "spend": 50 + 3.5 * (i % 11) + i % 3,
        }
        for i in range(start, stop)
    ]


def frame(start, stop):
    return pd.DataFrame(rows(start, stop)).drop(columns=TARGETS)


def table(**settings):
    return ss.Preprocessor(**{"exclude": ["day"]} | settings)


def online(model, target):
    for row in rows(0, 60):
        model.learn_one({k: v for k, v in row.items() if k not in TARGETS}, row[target])
    return model


def on_a_file(job, *arguments, **options):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        pd.DataFrame(rows(0, 60)).fillna({"visits": -200}).to_csv("data.csv", index=False)
        return job("data.csv", *arguments, na=-200, **options)


def trained(target, **options):
    others = [name for name in TARGETS if name != target]
    return on_a_file(ss.train_file, target, exclude=others, epochs=1, **options)


def from_river(name):
    from river import preprocessing

    source = getattr(preprocessing, name)()
    for row in rows(0, 60):
        source.learn_one({"income": row["income"]})
    return ss.from_river(source)


def from_sklearn(name):
    from sklearn import preprocessing

    return ss.from_sklearn(getattr(preprocessing, name)().fit(frame(0, 60)[["income", "visits"]]))


def fitted(transformer):
    return transformer.fit(frame(0, 60))


NUMBERS = ["income", "visits"]
CASES = {
    "ids": lambda: fitted(table()),
    "ids-frozen": lambda: fitted(table(categorical=ss.OneHotEncoder(min_frequency=2))).freeze(),
    "ordinal-table": lambda: fitted(table(categorical=ss.OrdinalEncoder(max_categories=3))),
    "numbers-pass": lambda: fitted(table(numeric="passthrough")),
    "frozen-step": lambda: fitted(table(steps=[fitted(ss.RobustScaler(columns=NUMBERS)).freeze()])),
    "grouped-step": lambda: fitted(table(numeric=ss.GroupedScaler(by="town"))),
    "onehot-frozen": lambda: fitted(ss.OneHotEncoder(min_frequency=2, columns=["town"])).freeze(),
    "onehot-sparse": lambda: ss.OneHotEncoder(sparse_output=True).fit(frame(0, 60)[["town"]]),
    "grouped-halflife": lambda: fitted(
        ss.GroupedScaler(ss.StandardScaler(halflife=5), by="town", columns=NUMBERS)
    ),
    "grouped-power": lambda: fitted(
        ss.GroupedScaler(ss.PowerTransformer(), by="autopay", columns=["visits"])
    ),
    "box-cox": lambda: fitted(ss.PowerTransformer(method="box-cox", columns=["income"])),
    "from-river-standard": lambda: from_river("StandardScaler"),
    "from-river-minmax": lambda: from_river("MinMaxScaler"),
    "from-sklearn-minmax": lambda: from_sklearn("MinMaxScaler"),
    "from-sklearn-maxabs": lambda: from_sklearn("MaxAbsScaler"),
    "file-table": lambda: on_a_file(ss.fit_file, ss.Preprocessor(), exclude=TARGETS),
    "online-binary": lambda: online(ss.ScaledClassifier(table()), "churned"),
    "online-regression": lambda: online(ss.ScaledRegressor(table()), "spend"),
    "file-binary": lambda: trained("churned", scaler=ss.Preprocessor()).model,
    "file-balanced": lambda: trained("churned", class_weight="balanced", threshold=0.3).model,
    "file-multiclass": lambda: trained("tier", task="multiclass", scaler=ss.Preprocessor()).model,
    "file-regression": lambda: trained("spend", task="regression").model,
    "file-grouped": lambda: trained("churned", scaler=ss.GroupedScaler(by="town")).model,
}


def answers(estimator):
    """Return the numbers that an estimator gives for new rows."""
    probe = frame(100, 106).assign(town=["Graz", "Linz", "Wels", "Steyr", "Enns", None])
    probe = probe.fillna({"visits": 4.0})
    scaler = getattr(estimator, "scaler_", estimator)
    probe = probe[[name for name in probe if name in scaler.feature_names_in_ or name == "town"]]
    if "town" not in scaler.feature_names_in_ and not hasattr(scaler, "by"):
        probe = probe.drop(columns="town")
    if hasattr(estimator, "predict"):
        return getattr(estimator, "decision_function", estimator.predict)(probe).ravel().tolist()
    result = estimator.transform(probe)
    result = result.toarray() if hasattr(result, "toarray") else result.select_dtypes("number")
    return pd.DataFrame(result).to_numpy(float).ravel().tolist()


def without(*kept):
    return ["day", *(name for name in TARGETS if name not in kept)]


KAFKA_CASES = {
    "table": lambda: (ss.Preprocessor(), {"exclude": without()}),
    "onehot": lambda: (ss.OneHotEncoder(columns=["town"]), {}),
    "grouped": lambda: (ss.GroupedScaler(by="town", columns=NUMBERS), {}),
    "quantile": lambda: (ss.QuantileTransformer(columns=NUMBERS), {}),
    "halflife": lambda: (ss.StandardScaler(halflife=5, columns=NUMBERS), {}),
    "table-model": lambda: (
        ss.ScaledClassifier(ss.Preprocessor()),
        {"target": "churned", "exclude": without("churned")},
    ),
    "multiclass": lambda: (
        ss.ScaledClassifier(layer=ss.SoftmaxRegression()),
        {"target": "tier", "exclude": without("tier")},
    ),
    "regression": lambda: (ss.ScaledRegressor(), {"target": "spend"}),
}


def consume(name, folder, stop):
    estimator, options = KAFKA_CASES[name]()
    with Processor(estimator, folder, topic="events", **options) as processor:
        for offset, row in enumerate(rows(0, stop)):
            processor.add(Record(0, offset, json.dumps(row).encode()))
    return processor


if __name__ == "__main__":
    FOLDER.mkdir()
    made = {name: make() for name, make in CASES.items()}
    for name, estimator in made.items():
        estimator.save(FOLDER / f"{name}.json")
    only_pickled = {
        "training": trained("spend", task="regression", holdout=0.2),
        "evaluation": on_a_file(lambda data, na: ss.evaluate_file(made["file-binary"], data)),
    }
    (FOLDER / "all.pickle").write_bytes(pickle.dumps(made | only_pickled, protocol=5))
    given = {name: answers(estimator) for name, estimator in made.items()}
    for name in KAFKA_CASES:
        consume(name, FOLDER / "kafka" / name, 60)
        (FOLDER / "kafka" / name / ".trainer.lock").unlink(missing_ok=True)
        with tempfile.TemporaryDirectory() as folder:
            copy = shutil.copytree(FOLDER / "kafka" / name, Path(folder, name))
            given[f"kafka/{name}"] = answers(consume(name, copy, 80).result())
    (FOLDER / "answers.txt").write_text(json.dumps(given) + "\n")
