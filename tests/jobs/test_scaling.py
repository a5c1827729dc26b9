import os
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.preprocessing import StandardScaler

import streamscale as ss
from streamscale import threads
from streamscale.files.csv import file as csv_file
from streamscale.files.csv import separators
from tests.files.support import cells, labelled, means, refusal, write

FEATURES = list("abc")


@pytest.fixture
def rows(small_blocks):
    frame = labelled(1000)
    frame.loc[::7, "b"] = np.nan
    frame.to_csv("data.csv", index=False)
    return frame


def test_a_file_in_many_blocks_scales_like_scikit_learn_on_the_whole(rows):
    assert ss.transform_file(ss.fit_file("data.csv"), Path("data.csv"), Path("out.csv")) == 1000
    scaled, expected = pd.read_csv("out.csv"), StandardScaler().fit_transform(rows[FEATURES])
    np.testing.assert_allclose(scaled[FEATURES], expected, atol=1e-12)
    assert scaled.label.equals(rows.label)


def test_the_thread_count_changes_no_byte(rows, monkeypatch):
    for count in (1, 4):
        monkeypatch.setattr(threads, "_limit", count)
        ss.transform_file(ss.fit_file("data.csv"), "data.csv", f"{count}.csv")
    assert Path("1.csv").read_bytes() == Path("4.csv").read_bytes()


def test_fit_file_goes_on_from_a_copy_of_the_scaler():
    earlier = ss.MinMaxScaler().fit(pd.DataFrame({"x": [0.0]}))
    later = ss.fit_file(write("y,X\n1,3\n2,6\n"), earlier, freeze=True)
    assert (means(earlier), means(later), later.frozen) == ({"x": 0}, {"x": 3}, True)


def test_a_fitted_scaler_passes_the_other_columns_of_a_frame_through(rows):
    assert ss.fit_file("data.csv").transform(rows).label.equals(rows.label)


def test_a_scaler_without_names_takes_a_file_without_a_header():
    scaler = ss.MaxAbsScaler().fit(np.array([[2.0, 4.0]]))
    ss.transform_file(scaler, write("1,1\n2,2\n"), "out.csv", header=False)
    assert cells("out.csv") == [["0.5", "0.25"], ["1.0", "0.5"]]


def test_output_containers_do_not_affect_files(rows):
    def outputs(scaler):
        ss.transform_file(ss.fit_file("data.csv", scaler), "data.csv", "scaled.csv")
        model = ss.train_file("data.csv", "label", scaler=scaler, holdout=0.2, epochs=1).model
        ss.predict_file(model, "data.csv", "predicted.csv")
        return cells("scaled.csv"), cells("predicted.csv")

    plain = outputs(ss.StandardScaler())
    assert outputs(ss.StandardScaler().set_output(transform="polars")) == plain
    with sklearn.config_context(transform_output="pandas"):
        assert outputs(ss.StandardScaler()) == plain


def test_an_error_after_many_blocks_leaves_no_output(rows):
    scaler = ss.fit_file("data.csv")
    write(Path("data.csv").read_text() + "1,oops,3,no\n")
    with pytest.raises(ss.DataError, match=r"line 1002 \(row 1001\), column 'b': 'oops'"):
        ss.transform_file(scaler, "data.csv", "out.csv")
    assert os.listdir() == ["data.csv"]


def test_a_value_that_the_scaler_refuses_gets_its_place():
    assert "data.csv, line" in refusal(write("x,y\n1,-1e200\n2,1e200\n"))


def test_a_file_without_rows_is_written_as_its_header():
    scaler = ss.fit_file(write("x,t\n2,a\n"))
    assert ss.transform_file(scaler, write("x,t\n"), "out.csv") == 0
    assert cells("out.csv") == [["x", "t"]]
    assert "no rows" in refusal("data.csv")


def test_a_row_of_gaps_survives_transform_and_inverse():
    scaler = ss.fit_file(write("x,y\n1,2\nNA,NA\n3,4\n"))
    assert ss.transform_file(scaler, "data.csv", "out.csv") == 3
    assert ss.transform_file(scaler, "out.csv", "back.csv", inverse=True) == 3


def test_read_chunks_gives_frames_of_the_size_asked_for(rows):
    chunks = list(ss.read_chunks("data.csv", chunk_size=300))
    assert list(map(len, chunks)) == [300, 300, 300, 100]
    pd.testing.assert_frame_equal(pd.concat(chunks), rows, check_exact=True)


def test_wrong_arguments_are_named(rows):
    with pytest.raises(ss.SettingsError, match="unknown argument 'sep'"):
        ss.fit_file("data.csv", sep=";")
    with pytest.raises(ss.SettingsError, match="must be paths"):
        ss.fit_file(2.5)
    with pytest.raises(FileNotFoundError, match="folder does not exist"):
        ss.fit_file("data.csv", output="nowhere/s.json")


@pytest.mark.parametrize("output", ["out.csv", "out.parquet", "out/"])
def test_each_file_is_inspected_once_in_all_passes(output, tmp_path, monkeypatch):
    for name, row in ("a.csv", "1,5;u"), ("b.csv", "2,5;v"):
        (tmp_path / name).write_text(f"x;town\n{row}\n")
    calls = Counter()

    def count(module, name):
        own = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *given: calls.update([name]) or own(*given))

    count(csv_file, "find_delimiter"), count(csv_file, "find_layout")
    count(separators, "infer_number_format")
    ss.scale_file(tmp_path / "?.csv", f"{tmp_path}/{output}")
    assert calls == {"find_delimiter": 2, "find_layout": 2, "infer_number_format": 2}
