"""A category, a key and a class are the same text on every route."""

from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest

import streamscale as ss
from streamscale import dask
from tests.kafka.support import process, records

KOELN, DECOMPOSED = "K\xf6ln", "Ko\u0308ln"
CELLS = ["3.1", "3.10", "7", "7.0", KOELN, f" {DECOMPOSED}", "NA", "?", "null", "nan", "", None]
CODES = [4, 5, 2, 2, 3, 3, 7, 6, 9, 8, 0, 0]  # By frequency, and then as sorted.


def fitted(route, encoder, cells, folder):
    rows = [{"c": cell, "n": 0} for cell in cells]
    frame, path = pl.DataFrame(rows), folder / f"a.{route}"
    writers = {"csv": frame.write_csv, "jsonl": frame.write_ndjson, "parquet": frame.write_parquet}
    if route in writers:
        writers[route](path)
        return ss.fit_file(path, encoder)
    if route == "kafka":
        return process(folder / "state", records(rows, partitions=2), encoder).result()
    if route == "dask":
        return dask.fit(encoder, dd.from_pandas(frame.to_pandas(), npartitions=3))
    if route == "dict":
        for row in rows:
            encoder.learn_one(row)
        return encoder
    return encoder.fit(frame if route == "polars" else frame.to_pandas())


@pytest.mark.parametrize(
    "route", ["dict", "pandas", "polars", "csv", "jsonl", "parquet", "kafka", "dask"]
)
def test_every_route_learns_the_same_categories(route, tmp_path):
    encoder = fitted(route, ss.OrdinalEncoder(columns=["c"]), CELLS, tmp_path)
    assert encoder.categories_[0].tolist() == ["7", KOELN, "3.1", "3.10", "?", "NA", "nan", "null"]
    assert [encoder.transform_one({"c": cell})["c"] for cell in CELLS] == CODES


def test_a_column_of_many_values_is_composed_too():
    others = [f"other {n}" for n in range(100)]
    encoder = ss.OrdinalEncoder().fit(pd.DataFrame({"c": [KOELN, DECOMPOSED, *others]}))
    assert encoder.categories_[0].tolist() == [KOELN, *sorted(others)]


@pytest.mark.parametrize("route", ["jsonl", "kafka"])
@pytest.mark.parametrize("repeats", [1, 1000])  # A kernel reads the later records.
def test_a_json_number_is_its_shortest_spelling(route, repeats, tmp_path):
    lines = [b'{"c": %b}' % cell for cell in (b"3.10", b"3.1", b"31E-1", b'"3.10"')] * repeats
    encoder = ss.OrdinalEncoder(columns=["c"])
    if route == "kafka":
        encoder = process(tmp_path, records(lines), encoder).result()
    else:
        (tmp_path / "a.jsonl").write_bytes(b"\n".join(lines))
        encoder = ss.fit_file(tmp_path / "a.jsonl", encoder)
    (saved,) = encoder.to_dict()["state"]["categories"]
    assert (saved["labels"], saved["counts"]) == (["3.1", "3.10"], [3 * repeats, repeats])


def test_versions_are_two_categories_and_a_decimal_is_a_number(tmp_path):
    (tmp_path / "a.csv").write_text("python,x\n3.1,1\n3.10,2\n")
    encoder = ss.fit_file(tmp_path / "a.csv", ss.OneHotEncoder(columns=["python"]))
    assert encoder.transform_one({"python": Decimal("3.10")}) == {"python=3.1": 1, "python=3.10": 0}
    back = encoder.inverse_transform([{"python=3.1": 0, "python=3.10": 1}])
    assert back == [{"python": "3.10"}]


@pytest.mark.parametrize(
    ("na", "expected"), [([], [-1, 1, -1, 1]), (["NA"], [-0.82, -0.81, -0.01, 1.64])]
)
def test_na_is_a_group_unless_it_is_listed_as_missing(na, expected, tmp_path):
    (tmp_path / "a.csv").write_text("region,x\nNA,1\nNA,3\n,100\n,300\n")
    ss.scale_file(tmp_path / "a.csv", tmp_path / "b.csv", ss.GroupedScaler(by="region"), na=na)
    result = pd.read_csv(tmp_path / "b.csv", keep_default_na=False)
    assert result["region"].tolist() == ["NA", "NA", "", ""]
    assert result["x"].round(2).tolist() == expected


def test_text_in_a_column_that_was_empty_is_an_unseen_category():
    learned = pd.DataFrame({"x": [1.0, 3.0], "note": None})
    prep, later = ss.Preprocessor().fit(learned), learned.assign(note=["new", None])
    assert prep.transform(later)["x"].tolist() == [-1, 1]
    assert prep.transform(later)["note"].isna().all()
    assert prep.transform_one({"x": 3.0, "note": "new"}) == {"x": 1}
    with pytest.raises(ss.DataError, match="never learned a value of 'other'"):
        prep.transform(later.assign(other="new"))


@pytest.mark.parametrize("make", [ss.SingleLayer, ss.SoftmaxRegression])
@pytest.mark.parametrize("dtype", [object, str])
def test_two_spellings_of_a_class_are_one(make, dtype):
    X, clean = np.arange(8.0)[:, None], ["Graz"] * 4 + [KOELN] * 4
    dirty = np.array(
        ["Graz", "Graz ", "Graz", "Graz", KOELN, DECOMPOSED, f" {KOELN}", KOELN], dtype
    )
    for learn in make.fit, make.partial_fit:
        model, expected = learn(make(), X, dirty), learn(make(), X, clean)
        assert model.classes_.tolist() == ["Graz", KOELN]
        np.testing.assert_array_equal(model.predict_proba(X), expected.predict_proba(X))


def test_the_labels_of_a_file_follow_the_same_rule(tmp_path):
    cells = ["3.1", "3.10", "7", "7.0", KOELN, DECOMPOSED] * 3
    (tmp_path / "a.csv").write_text(
        "x,y\n" + "".join(f"{n % 5},{y}\n" for n, y in enumerate(cells))
    )
    model = ss.train_file(tmp_path / "a.csv", "y", task="multiclass").model
    assert model.classes_.tolist() == ["3.1", "3.10", "7", KOELN]
    lines = [f'{{"x": {n}, "y": {y}}}\n' for n, y in enumerate(["3.1", "3.10", "2.5", "2.50"])]
    (tmp_path / "a.jsonl").write_text("".join(lines))
    assert ss.train_file(tmp_path / "a.jsonl", "y").model.classes_.tolist() == [2.5, 3.1]
