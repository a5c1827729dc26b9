"""What format 1 saved of mixed tables, file jobs and topics opens, and gives the same answers."""

import json
import pickle
import shutil

import pytest
from numpy.testing import assert_allclose

import streamscale as ss
from tests.golden.modes import CASES, FOLDER, KAFKA_CASES, answers, consume

EXPECTED = json.loads((FOLDER / "answers.txt").read_text())


def unpickled(name):
    return pickle.loads((FOLDER / "all.pickle").read_bytes())[name]


@pytest.mark.parametrize("name", CASES)
def test_a_file_and_a_pickle_give_their_answers_also_when_saved_again(name):
    for estimator in (ss.load(FOLDER / f"{name}.json"), unpickled(name)):
        assert_allclose(answers(estimator), EXPECTED[name], rtol=1e-12)
        assert_allclose(answers(ss.from_dict(estimator.to_dict())), EXPECTED[name], rtol=1e-12)


@pytest.mark.parametrize("name", ["ids", "ids-frozen", "online-binary", "file-binary"])
def test_values_that_are_not_in_use_go_when_it_is_saved_again(name):
    assert b"@example.org" in (FOLDER / f"{name}.json").read_bytes()
    for estimator in (ss.load(FOLDER / f"{name}.json"), unpickled(name)):
        for saved in (json.dumps(estimator.to_dict()).encode(), pickle.dumps(estimator)):
            assert b"@example.org" not in saved
            assert (b"Steyr" in saved) == (name != "ids-frozen")


@pytest.mark.parametrize("name", KAFKA_CASES)
def test_a_checkpoint_resumes(name, tmp_path):
    processor = consume(name, shutil.copytree(FOLDER / "kafka" / name, tmp_path / name), 80)
    assert processor.counts["records"] == 20
    assert_allclose(answers(processor.result()), EXPECTED[f"kafka/{name}"], rtol=1e-12)


def test_pickled_results_open():
    training, evaluation = unpickled("training"), unpickled("evaluation")
    assert (training.train_rows, training.test_rows) == (47, 13)
    assert 0 < training.rmse < 10
    assert 0.5 < evaluation.accuracy <= 1
