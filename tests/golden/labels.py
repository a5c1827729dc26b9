"""Categories that format 1 read by another rule, and the answers that it gave.

`python -m tests.golden.labels` wrote `labels-v1` with commit 0b3af03 installed. It uses only public
names, so any release can run it. The files never change.
"""

import json
import tempfile
from pathlib import Path

import pandas as pd

import streamscale as ss

FOLDER = Path(__file__).with_name("labels-v1")
CELLS = ["NA", "?", "", "3.1", "3.10", "2.50", "K\xf6ln", "Ko\u0308ln", "Zu\u0308rich", "Graz"]
ROWS = pd.DataFrame({"c": CELLS * 2, "x": [float(n * n) for n in range(20)]})
ID_ROWS = pd.DataFrame({"c": ["often", "seldom", "id7", "late3", "new"], "x": 1.0})
CASES = ["ordinal", "grouped", "model", "inexact", "inexact-ids", "inexact-table"]


def answers(name, estimator):
    rows = ID_ROWS if name.startswith("inexact") else ROWS
    if name == "model":
        return estimator.predict(rows).tolist()
    result = estimator.transform(rows)
    return {column: result[column].tolist() for column in result}


def fitted(path):
    ROWS.assign(y=range(20)).to_csv(path, index=False)
    # There are too many ids for exact counts, and the late ones come after those were cut.
    ids = [f"id{n}" for n in range(100_001)]
    late = pd.DataFrame({"c": ["often"] * 50 + ["seldom", *(f"late{n}" for n in range(9))]})
    repeating = pd.DataFrame({"c": ["often"] * 200_000 + ids})
    scaler = ss.Preprocessor([ss.OneHotEncoder(columns=["c"])])
    return [
        ss.fit_file(path, ss.OrdinalEncoder(columns=["c"])),
        ss.fit_file(path, ss.GroupedScaler(by="c", columns=["x"])),
        ss.train_file(path, "y", task="regression", scaler=scaler).model,
        ss.OrdinalEncoder(columns=["c"]).fit(repeating).partial_fit(late),
        ss.Preprocessor(columns=["c"]).fit(pd.DataFrame({"c": ids})).partial_fit(late),
        ss.Preprocessor(columns=["c"]).fit(repeating).partial_fit(late),
    ]


if __name__ == "__main__":
    FOLDER.mkdir()
    with tempfile.TemporaryDirectory() as folder:
        estimators = dict(zip(CASES, fitted(Path(folder, "a.csv")), strict=True))
    for name, estimator in estimators.items():
        estimator.save(FOLDER / f"{name}.json")
    given = {name: answers(name, estimator) for name, estimator in estimators.items()}
    (FOLDER / "answers.txt").write_text(json.dumps(given) + "\n")
