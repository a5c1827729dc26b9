"""Fixtures and oracles for the tests that work on files."""

import csv
import logging
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import streamscale as ss
from streamscale.files.streams import blocks


@pytest.fixture(autouse=True)
def in_a_folder_with_notes(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.INFO, "streamscale")


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 2048)


def write(content, name="data.csv"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def cells(name, delimiter=","):
    with open(name, newline="", encoding="utf-8-sig") as file:
        return list(csv.reader(file, delimiter=delimiter))


def numbers(data, **reading):
    """Return the numeric columns of files as lists, with None for a missing value."""
    frame = pd.concat(ss.read_chunks(data, **reading)).select_dtypes("float64")
    return {name: [None if np.isnan(v) else v for v in frame[name]] for name in frame}


def means(scaler):
    return dict(zip(scaler.feature_names_in_, scaler.mean_.tolist(), strict=True))


def refusal(data, **reading):
    with pytest.raises(ss.DataError) as caught:
        ss.fit_file(data, **reading)
    return str(caught.value)


def labelled(n_rows, seed=0):
    """Return rows whose label follows their features, with noise."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(n_rows, 3))
    label = np.where(x @ [2, -1, 0.5] + random.logistic(size=n_rows) > 0, "yes", "no")
    return pd.DataFrame(x * [1, 100, 0.01] + [0, 5000, 1], columns=list("abc")).assign(label=label)


def write_tree(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        write(content, name)


def tree(folder, read=True):
    """Return the text of every file below a folder, by its relative path."""
    paths = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): read and path.read_text() for path in paths}
