import json
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import streamscale as ss
from streamscale.cli.run import run
from tests.files.support import cells, labelled, write


def formatted(text, decimals):
    return Decimal(f"{float(text):.{decimals}f}")


@pytest.fixture
def rows(small_blocks):
    frame = labelled(200).assign(kept="0.123456789")
    frame.loc[::7, "b"] = np.nan
    frame.to_csv("data.csv", index=False)
    return frame


@pytest.mark.parametrize("decimals", [0, 1, 2, 6, 15])
def test_results_are_rounded_as_python_formats_them(decimals):
    random = np.random.default_rng(0)
    ties = (random.integers(-(10**6), 10**6, 500) + 0.5) / 10**decimals
    sizes = random.normal(size=2000) * 10.0 ** random.integers(-20, 20, 2000)
    x = [*ties, *np.nextafter(ties, 0), *np.nextafter(ties, 1e9), *sizes, 2.675, 0.125, 1e308]
    write("x\n" + "\n".join(map(str, x)))
    unchanged = ss.MaxAbsScaler().fit(pd.DataFrame({"x": [-1.0, 1.0]}))
    ss.transform_file(unchanged, "data.csv", "out.csv", decimals=decimals, as_data=True)
    written = [cell for (cell,) in cells("out.csv")[1:]]
    assert list(map(float, written)) == [float(formatted(one, decimals)) for one in x]
    assert all(Decimal(cell).normalize().as_tuple().exponent >= -decimals for cell in written)
    assert "-0.0" not in written


@pytest.mark.parametrize(
    "command",
    [
        "scale data.csv --exclude kept",
        "scale data.csv --exclude kept --online",
        "scale data.csv --scaler scaler.json",
        "transform scaler.json data.csv",
        "transform scaler.json data.csv --inverse",
    ],
)
def test_only_results_are_rounded(rows, command):
    ss.fit_file("data.csv", exclude="kept", output="scaler.json", freeze=True)
    run([*command.split(), "-o", "exact.csv"])
    run([*command.split(), "--decimals", "3", "-o", "short.csv"])
    exact, short = cells("exact.csv")[1:], cells("short.csv")[1:]
    assert [[cell and Decimal(cell) for cell in row[:3]] + row[3:] for row in short] == [
        [cell and formatted(cell, 3) for cell in row[:3]] + row[3:] for row in exact
    ]
    assert {row[4] for row in short} == {"0.123456789"}


def test_every_format_gets_the_same_numbers(rows):
    rows.to_json("data.jsonl", orient="records", lines=True, double_precision=15)
    ss.scale_file("data.csv", "exact.csv", exclude="kept")
    expected = [float(formatted(row[0], 2)) for row in cells("exact.csv")[1:]]
    ss.scale_file("data.csv", "out.parquet", exclude="kept", decimals=2)
    assert pd.read_parquet("out.parquet").a.tolist() == expected
    ss.scale_file("data.jsonl", "out.jsonl", exclude="kept", decimals=2)
    lines = Path("out.jsonl").read_text().splitlines()
    assert [json.loads(line)["a"] for line in lines] == expected


@pytest.mark.parametrize("task", ["binary", "regression"])
def test_a_prediction_is_rounded_unless_it_is_a_label(rows, task):
    rows.assign(label=np.where(rows.label == "yes", 0.125, 0.375)).to_csv("data.csv", index=False)
    ss.train_file("data.csv", target="label", task=task, exclude="kept", output="model.json")
    ss.predict_file("model.json", "data.csv", "exact.csv")
    run(["predict", "model.json", "data.csv", "--decimals", "1", "-o", "short.csv"])
    assert [[*row[:-1], Decimal(row[-1])] for row in cells("short.csv")[1:]] == [
        [*row[:-1], formatted(row[-1], 1)] for row in cells("exact.csv")[1:]
    ]


@pytest.mark.parametrize("decimals", [-1, 16, 1.5, True])
def test_an_impossible_count_is_refused_before_any_row_is_read(decimals):
    with pytest.raises(ss.SettingsError, match="decimals"):
        ss.scale_file(write('"'), "out.csv", decimals=decimals)
