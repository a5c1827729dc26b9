"""What format 1 saved keeps its own rule for categories."""

import json

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import streamscale as ss
from tests.export.conftest import engine, engine_named
from tests.export.engines import EngineError, assert_agrees
from tests.golden.labels import CASES, FOLDER, ROWS, answers

__all__ = ["engine", "engine_named"]

EXPECTED = json.loads((FOLDER / "answers.txt").read_text())


def old(name):
    return ss.load(FOLDER / f"{name}.json")


@pytest.mark.parametrize("name", CASES)
def test_a_file_gives_its_answers_also_when_saved_again(name):
    for estimator in old(name), ss.from_dict(old(name).to_dict()):
        if name == "model":
            assert_allclose(answers(name, estimator), EXPECTED[name], rtol=1e-12)
        else:
            found, expected = pd.DataFrame(answers(name, estimator)), pd.DataFrame(EXPECTED[name])
            pd.testing.assert_frame_equal(found, expected, rtol=1e-12)


def test_dicts_and_long_columns_get_the_same_answers():
    encoder, codes = old("ordinal"), EXPECTED["ordinal"]["c"]
    assert [encoder.transform_one({"c": cell})["c"] for cell in ROWS["c"]] == codes
    cells = [*ROWS["c"], *map(str, range(100))]
    assert encoder.transform(pd.DataFrame({"c": cells}))["c"].tolist() == codes + [1] * 100


@pytest.mark.parametrize("name", ["ordinal", "grouped", "model"])
def test_an_export_gets_the_same_answers(engine, name):
    rows, passing = ROWS, {"ordinal": ["x"], "grouped": ["c"], "model": []}[name]
    if engine.dialect == "onnx":
        with pytest.raises(EngineError, match="ends in zeros"):
            engine.run(old(name), rows)
        rows = rows[~rows["c"].isin(["3.10", "2.50"])]
    assert_agrees(engine, old(name), rows, passing)


@pytest.mark.parametrize("order", [1, -1])
def test_a_merge_loses_no_category_of_the_new_part(order):
    def merged(cells):
        new = ss.OrdinalEncoder(columns=["c"]).fit(pd.DataFrame({"c": cells}))
        return ss.merge([old("ordinal"), new][::order])

    found = merged(["NA"] * 9).transform(pd.DataFrame({"c": ["NA", "?", "3.10"]}))
    assert found["c"].tolist() == [2, 0, 3]
    with pytest.raises(ss.DataError, match=r"'3\.10'.*takes for '3\.1'; fit the older part again"):
        merged(["3.10"])
