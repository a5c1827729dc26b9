"""The unusual states that the first release saved open whole, and learn on as they did there."""

import json
import pickle
import shutil
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import streamscale as ss
from tests.golden.corners import CASES, FOLDER, KAFKA_CASES, answers, consume, table
from tests.golden.test_golden import assert_holds

EXPECTED = json.loads((FOLDER / "answers.txt").read_text())


def unpickled(name):
    return pickle.loads((FOLDER / "all.pickle").read_bytes())[name]


@pytest.mark.parametrize("name", CASES)
def test_a_file_and_a_pickle_open_whole_and_learn_on(name):
    path = FOLDER / f"{name}.json"
    for estimator in (ss.load(path), unpickled(name)):
        assert_holds(estimator.to_dict(), json.loads(path.read_bytes()))
        assert_allclose(answers(estimator), EXPECTED[name], rtol=1e-12)


@pytest.mark.parametrize("name", CASES)
def test_learning_from_the_start_gives_the_released_results(name):
    assert_allclose(answers(CASES[name]()), EXPECTED[name], rtol=1e-12)


@pytest.mark.parametrize("name", KAFKA_CASES)
def test_a_checkpoint_resumes(name, tmp_path):
    processor = consume(name, shutil.copytree(FOLDER / "kafka" / name, tmp_path / name), 30)
    assert processor.counts["records"] == 10
    assert_allclose(answers(processor.result()), EXPECTED[f"kafka/{name}"], rtol=1e-12)


def test_other_pickled_objects_open():
    training = unpickled("training")
    assert (training.train_rows, len(training.losses)) == (40, training.epochs)
    assert isinstance(unpickled("pandas-output").transform(table(0, 2)), pd.DataFrame)
    assert unpickled("record") == (1, 2, b"{}")


def test_a_power_of_format_1_keeps_the_answers_that_its_extreme_lambda_gave():
    prep = ss.load(Path(__file__).with_name("power-v1.json"))
    for one in prep, ss.from_dict(prep.to_dict()), ss.merge([prep]):
        results = [one.transform_one({"a": a, "g": "u"})["a"] for a in (0, 0.5, 1, 30)]
        assert_allclose(
            results,
            [-0.14285714285714285, 6.953638186323046, 6.998699967012517, 6.999999999999999],
            rtol=1e-12,
        )
