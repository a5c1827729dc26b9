"""A small first job runs in Python, and gives the same bits as the kernels would."""

import contextlib
from unittest import mock

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import streamscale as ss
from streamscale.files.cells.number_format import NumberFormat
from streamscale.files.csv import plain, records
from streamscale.files.streams import blocks
from streamscale.native import startup
from streamscale.stats.summarize import summarize
from streamscale.table.block import Block
from tests.files.support import labelled

SCALERS = [
    ss.StandardScaler(),
    ss.StandardScaler(ddof=1, clip=1.5, impute=True),
    ss.MinMaxScaler(feature_range=(-1, 3)),
    ss.RobustScaler(),
]


def in_python():
    return mock.patch.object(startup, "prefers_python", return_value=True)


@st.composite
def chunks(draw):
    dtype = draw(st.sampled_from([np.float64, np.float32]))
    near_an_offset = st.floats(2**20, 2**20 + 4, width=32)
    elements = draw(st.sampled_from([None, near_an_offset, near_an_offset | st.just(np.nan)]))
    shape = draw(st.tuples(st.integers(1, 2), st.integers(1, 150), st.integers(1, 3)))
    panel = draw(arrays(dtype, shape, elements=elements))
    weights = st.none() | arrays(float, shape[1], elements=st.sampled_from([0, 0.1, 1, 7]))
    # Each further pair of types would be one more kernel to compile.
    return panel, draw(weights) if dtype is np.float64 else None


@given(chunks())
@example((np.random.default_rng(0).normal(1e9, 1, (1, 9_000, 2)), None))
@example((np.random.default_rng(0).normal(5, 1, (1, 300, 2)).astype(np.float32), None))
def test_moments_have_the_same_bits(chunk):
    panel, weights = chunk
    block = Block(None, panel.shape[1], [panel])
    compiled = summarize(block, weights)
    with in_python():
        assert repr(summarize(block, weights).tolist()) == repr(compiled.tolist())


@given(st.text('a", \t\r\n').map(str.encode), st.booleans())
def test_rows_and_lines_are_found_alike(text, is_final):
    def found():
        rows = records.split(text, ",").tolist()
        return rows, blocks.count_lines(text), records.rows_end(text, is_final, ",")

    compiled = found()
    with in_python():
        assert found() == compiled


CELLS = st.one_of(
    st.floats().map(repr),
    st.integers(-(10**20), 10**20).map(str),
    st.sampled_from(["", "NA", "nan", "-0", "007", "1_0", " 1", "1.", "-999", "a b", "1e99"]),
)
LINES = st.lists(st.lists(CELLS, min_size=1, max_size=2).map(",".join), max_size=4)


@given(LINES, st.sampled_from(["\n", "\r\n", "\r"]), st.sampled_from([1, 2]))
@example(["1.5,a b", "", "NA,", "-999,007", "-0,x"], "\r\n", 2)
@example(["1", "", "3", ""], "\n", 1)
def test_cells_are_read_alike(lines, newline, width):
    def read():
        reader = plain.PlainReader(width, ",", NumberFormat(na=("-999",)), [0], [width - 1])
        batch = reader.read(newline.join(lines).encode(), len(lines))
        return batch and (repr(batch.numbers.tolist()), batch.cells[width - 1].to_pylist())

    compiled = read()
    with in_python():
        assert read() == compiled


def test_a_file_gives_the_same_scaler_without_its_kernels(cancer_csv):
    compiled = ss.fit_file(cancer_csv).to_dict()
    with contextlib.ExitStack() as stack:
        stack.enter_context(in_python())
        stack.enter_context(mock.patch.object(plain, "_read", None))
        assert ss.fit_file(cancer_csv).to_dict() == compiled


@given(chunks(), st.sampled_from(SCALERS))
def test_scaling_has_the_same_bits(chunk, scaler):
    def scaled():
        try:
            fitted = scaler.clone().fit(X).partial_fit(X[::2])
            result = fitted.transform(X)
            return repr((fitted.to_dict(), result.tolist(), fitted.inverse_transform(X).tolist()))
        except ss.DataError as error:
            return str(error)

    X = chunk[0][0].astype(float)
    compiled = scaled()
    with in_python():
        assert scaled() == compiled


@pytest.mark.parametrize("text", [[], ["town"]])
def test_training_gives_the_same_model_and_scores(text, tmp_path):
    def trained():
        result = ss.train_file(path, "label", holdout=0.3, progress=False)
        return result.model.to_dict(), result.log_loss, result.model.predict_proba(rows).tolist()

    rows = labelled(300).assign(**dict.fromkeys(text, ["Graz", "Linz", None] * 100))
    rows.to_csv(path := tmp_path / "rows.csv", index=False)
    rows = rows.drop(columns="label")
    compiled = trained()
    with in_python():
        assert trained() == compiled


@pytest.mark.parametrize(
    ("is_loaded", "is_on_disk", "expected"),
    [(False, False, [False, True, True, False]), (True, False, []), (False, True, [])],
)
def test_python_is_used_only_briefly_and_only_without_machine_code(
    monkeypatch, is_loaded, is_on_disk, expected
):
    kernel = mock.Mock(overloads={"signature": None} if is_loaded else {})
    kernel._cache.has_machine_code.return_value = is_on_disk
    monkeypatch.setattr(startup, "_seconds_left", 0.5)
    choices = [startup.prefers_python(kernel, seconds) for seconds in (0.6, 0.2, 0.2, 0.2)]
    assert choices == (expected or [False] * 4)
