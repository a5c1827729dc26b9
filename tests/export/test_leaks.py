"""No export holds a value of a column that it does not use."""

import struct

import numpy as np
import pandas as pd
import pytest

import streamscale as ss
from streamscale import export
from tests.cli.conftest import in_a_folder_with_notes
from tests.export.conftest import DATABASES

__all__ = ["in_a_folder_with_notes"]

MARKED_NUMBER = 7654321.5
ROWS = pd.DataFrame(
    {
        "x": np.arange(300.0) % 17,
        "town": ["Graz", "Linz", "Wels"] * 100,
        "email": [f"marked{number}@example.org" for number in range(300)],
        "ward": ["markedA", "markedB"] * 150,
        "salary": MARKED_NUMBER,
    }
)
LABELS = ROWS["x"] > 8


def marks_in(estimator):
    """Return the targets whose export has a marked value, as text or as a float's bytes."""
    exports = {name: export.to_sql(estimator, dialect=name).encode() for name in DATABASES}
    exports["python"] = export.to_python(estimator).encode()
    exports["onnx"] = export.to_onnx(estimator).SerializeToString()
    marks = b"marked", b"7654321", struct.pack("<d", MARKED_NUMBER)
    return [name for name, content in exports.items() if any(mark in content for mark in marks)]


def table():
    return ss.Preprocessor(exclude=["ward", "salary"])


def row_by_row():
    model = ss.ScaledClassifier(table())
    for row, label in zip(ROWS.to_dict("records"), LABELS, strict=True):
        model.learn_one(row, label)
    return model


def on_fewer_columns(scaler):
    scaler.fit(ROWS[["salary", "x", "town"] if hasattr(scaler, "by") else ["salary", "x"]])
    used = [name for name in scaler.feature_names_in_ if name != "salary"]
    return ss.ScaledClassifier(scaler.freeze()).fit(ROWS[used], LABELS)


def with_na():
    ROWS.to_csv("a.csv", index=False)
    return ss.fit_file("a.csv", table(), na=["ward=markedA", f"salary={MARKED_NUMBER}"])


ESTIMATORS = {
    "table": lambda: table().fit(ROWS),
    "model": lambda: ss.ScaledClassifier(table()).fit(ROWS, LABELS),
    "model, row by row": row_by_row,
    "groups": lambda: ss.GroupedScaler(by="town", columns=["x"]).fit(ROWS),
    "some of the means": lambda: on_fewer_columns(ss.StandardScaler()),
    "some of the quantiles": lambda: on_fewer_columns(ss.QuantileTransformer()),
    "some of the groups' quantiles": lambda: on_fewer_columns(
        ss.GroupedScaler(ss.QuantileTransformer(), by="town")
    ),
    "na of other columns": with_na,
}


@pytest.mark.parametrize("name", ESTIMATORS)
def test_an_unused_column_leaves_no_value(name):
    assert marks_in(ESTIMATORS[name]()) == []


@pytest.mark.parametrize("name", ["ward", "salary"])
def test_the_search_finds_a_column_that_is_used(name):
    assert marks_in(ss.Preprocessor().fit(ROWS[[name]])) == [*DATABASES, "python", "onnx"]
