"""A scaler that an earlier release saved with `--incremental` still knows its files."""

import shutil

import pandas as pd

import streamscale as ss
from tests.golden.cases import HERE


def test_it_goes_on_with_its_files_units_and_missing_values(tmp_path):
    folder = shutil.copytree(HERE / "incremental-v1", tmp_path / "copy")
    (folder / "days" / "2.csv").write_text("rate,x,late\n8%,3,5\n12%,-200,7\n")
    scaler = ss.fit_file(folder / "days", output=folder / "scaler.json", incremental=True)
    scaled = scaler.transform(pd.DataFrame({"rate": [14], "x": [5], "late": [10]}))
    assert scaled.to_dict("records") == [{"rate": 2, "x": 3, "late": 4}]
