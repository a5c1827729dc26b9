"""Dirty rows give one answer on every route, when they are learned and when they are mapped."""

import csv
import json
import tempfile
import unicodedata
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import streamscale as ss
from streamscale import dask as on_dask
from tests.export.engines import EngineError
from tests.kafka.support import process, records
from tests.kafka.test_serving import serve

NA, ABSENT = [-999, "unknown"], object()
TOWNS = ["Graz", " Graz", "Köln", unicodedata.normalize("NFD", "Köln"), "NA", "3.1", "3.10", "7.0"]
GAPS = [None, ABSENT]
# With fewer words, a CSV file's towns could be mostly numbers, which is refused.
FIRST = [
    {"x": n * 1.5, "town": ["Graz", "Wels", "Zell"][n % 3], "store_id": 4 + n % 2}
    for n in range(13)
]
FIRST += [{"x": 4.0, "town": "Linz", "store_id": 9}, {"x": None, "town": None, "store_id": None}]


def dirty_rows(towns, stores):
    row = {
        "x": st.sampled_from([*GAPS, -999.0]) | st.integers(-400, 400).map(lambda n: n / 8),
        "town": st.sampled_from([*towns, *GAPS, "", "unknown"]),
        "store_id": st.sampled_from([*stores, *GAPS, -999]),
    }
    rows = st.lists(st.fixed_dictionaries(row), min_size=4, max_size=12)
    return rows.map(lambda all: [{k: v for k, v in r.items() if v is not ABSENT} for r in all])


def category(value):
    text = unicodedata.normalize("NFC", str(value)).strip().removesuffix(".0")
    return "(missing)" if text in ("None", "", "unknown", "-999") else text


def numbers(rows):
    return np.array([np.nan if row.get("x") == -999 else row.get("x") for row in rows], float)


def features(learned, rows):
    """The oracle: a z-score, and a column of 0 and 1 for each category that was learned."""
    known = numbers(learned)
    columns = {"x": (numbers(rows) - np.nanmean(known)) / np.nanstd(known)}
    for name in ("town", "store_id"):
        for one in {category(row.get(name)) for row in learned}:
            columns[f"{name}={one}"] = [float(category(row.get(name)) == one) for row in rows]
    return pd.DataFrame(columns)


def frame_of(rows):
    frame = pd.DataFrame(rows, columns=list(dict.fromkeys(key for row in rows for key in row)))
    return frame.astype({"x": float, "store_id": float})


def polars_of(rows):
    return pl.from_dicts(rows, infer_schema_length=None)


def files_of(rows, folder):
    """In CSV, a missing number is one of the words that programs write for it."""
    paths = [Path(folder, f"rows.{ending}") for ending in ("csv", "jsonl", "parquet")]
    with paths[0].open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(frame_of(rows)))
        writer.writeheader()
        for at, row in enumerate(rows):
            writer.writerow(row | ({"x": ["NA", "?", ""][at % 3]} if row.get("x") is None else {}))
    paths[1].write_text("\n".join(map(json.dumps, rows)))
    polars_of(rows).write_parquet(paths[2])
    return paths


def learned_by_each_route(rows, folder):
    def new():
        return ss.Preprocessor(na=NA)

    by_rows = new()
    for row in rows:
        by_rows.learn_one(row)
    yield "dict", by_rows
    yield "pandas", new().fit(frame_of(rows))
    yield "polars", new().fit(polars_of(rows))
    yield "dask", on_dask.fit(new(), dd.from_pandas(frame_of(rows), npartitions=2))
    yield "kafka", process(Path(folder, "learn"), records(rows, partitions=2), new()).result()
    for path in files_of(rows, folder):
        yield path.suffix, ss.fit_file(path, ss.Preprocessor(), na=NA)


def mapped_by_each_route(estimator, rows, folder, engine_named):
    if is_model := isinstance(estimator, ss.ScaledRegressor):
        one, many, job = estimator.predict_one, estimator.predict, ss.predict_file
    else:
        one, many, job = estimator.transform_one, estimator.transform, ss.transform_file
        yield "dask", on_dask.transform(estimator, dd.from_pandas(frame_of(rows), 2)).compute()
    yield "dict", list(map(one, rows))
    yield "dicts", many(rows)
    yield "pandas", many(frame_of(rows))
    yield "polars", many(polars_of(rows)) if is_model else many(polars_of(rows)).to_pandas()
    yield "kafka", list(map(json.loads, serve(Path(folder, f"{is_model}"), rows, estimator)))
    for path in files_of(rows, folder):
        job(estimator, path, output := Path(folder, "out.csv"))
        yield path.suffix, pd.read_csv(output)
    for name in ("python", "duckdb", "sqlite", "postgres", "onnx"):
        try:
            yield name, engine_named(name).run(estimator, frame_of(rows))
        except EngineError as error:
            # ONNX can neither trim nor compose a text, and says so.
            if name != "onnx" or "column 'town'" not in str(error):
                raise


def assert_equal(result, expected, route):
    result = pd.DataFrame(result).rename(columns={0: "prediction"}).reindex(columns=list(expected))
    np.testing.assert_allclose(result.astype(float), expected, 1e-9, 1e-9, err_msg=route)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
# Each example takes a second, so a failing one is shown as it is.
@settings(max_examples=settings().max_examples // 5, phases=[Phase.generate])
@given(dirty_rows(TOWNS, [4, 12]), dirty_rows([*TOWNS, "Wien"], [4, 12, 77]))
def test_every_route_gives_the_same_answer(engine_named, learned, rows):
    learned, rows = [*FIRST, *learned], [FIRST[0] | {"unknown_key": 5}, *rows]
    expected = features(learned, rows)
    with tempfile.TemporaryDirectory() as folder:
        for route, prep in learned_by_each_route(learned, folder):
            assert sorted(prep.get_feature_names_out()) == sorted(expected), route
            result = [prep.freeze().transform_one(row) for row in rows]
            assert_equal(result, expected, f"learned by {route}")
        for route, result in mapped_by_each_route(prep, rows, folder, engine_named):
            assert_equal(result, expected, route)
        model = ss.ScaledRegressor(ss.Preprocessor(na=NA)).fit(learned, range(len(learned)))
        weights = model.summary()["weight"][list(expected)]
        predictions = (expected.fillna(0) @ weights + model.b).to_frame("prediction")
        for route, result in mapped_by_each_route(model, rows, folder, engine_named):
            assert_equal(result, predictions, f"predicted by {route}")
