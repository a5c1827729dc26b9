"""Arrays on disk, and large ones in memory, which are taken in slices."""

import subprocess
import sys

import h5py
import numpy as np
import pyarrow as pa
import pytest
import zarr
from numpy.testing import assert_allclose, assert_array_equal

import streamscale as ss
from streamscale.containers import slices
from tests.inputs.memory import peak_bytes
from tests.scalers.kinds import for_kinds


@pytest.fixture
def small_slices(monkeypatch):
    monkeypatch.setattr(slices, "_SLICE_VALUES", 50)
    monkeypatch.setattr(slices, "_SLAB_BYTES", 1000)
    monkeypatch.setattr(slices, "_MAPPED_BYTES", 300)
    monkeypatch.setattr(slices, "_UNPACKED_BYTES", 800)


@pytest.fixture(params=["memmap", "by column", "hdf5", "zarr"])
def stored(request, tmp_path, small_slices):
    def store(values, name="x"):
        chunks = tuple(min(size, 7) for size in values.shape)
        if request.param == "hdf5":
            return file.create_dataset(name, data=values, chunks=chunks, compression="gzip")
        if request.param == "zarr":
            return zarr.create_array({}, data=values, chunks=(50, *values.shape[1:]))
        order = "C" if request.param == "memmap" else "F"
        np.save(tmp_path / f"{name}.npy", np.asarray(values, order=order))
        return np.load(tmp_path / f"{name}.npy", mmap_mode="r")

    with h5py.File(tmp_path / "all.h5", "w") as file:
        yield store


def values(*shape, dtype=float):
    return np.random.default_rng(0).uniform(1, 100, shape).astype(dtype)


@pytest.mark.parametrize("dtype", ["u1", ">i4", "f2", ">f4", "f8"])
@pytest.mark.parametrize(
    ("shape", "axis"), [((90, 3), -1), ((3, 90), 0), ((3, 2, 9, 30), 1), ((2, 3, 60), -1)], ids=str
)
def test_results_are_numpys(stored, dtype, shape, axis):
    given = values(*shape, dtype=dtype)
    X, exact = stored(given), given.astype(float)
    others = tuple(np.delete(range(len(shape)), axis))
    scaler = ss.StandardScaler(axis=axis).fit(X)
    mean, std = exact.mean(others, keepdims=True), exact.std(others, keepdims=True)
    assert_allclose([scaler.mean_, scaler.scale_], [mean.ravel(), std.ravel()], 1e-13)
    result, kind = scaler.transform(X), np.float32 if dtype == ">f4" else np.float64
    assert (type(result), result.dtype) == (np.ndarray, kind)
    assert_allclose(result, (exact - mean) / std, atol=1e-6 if dtype == ">f4" else 1e-13)
    assert scaler.drift(X)["count"].tolist() == [given.size // shape[axis]] * shape[axis]


@for_kinds()
def test_every_scaler_learns_what_it_would_from_memory(kind, small_slices):
    X, weights = values(40, 5, 3), np.arange(40) // 9 % 3
    X[::7, :, 1] = np.nan
    whole, sliced = (
        kind.make().fit(one).partial_fit(one, sample_weight=weights) for one in (X, X.astype(">f8"))
    )
    assert_allclose(sliced.summary().astype(float), whole.summary().astype(float), 1e-12)
    assert_allclose(sliced.transform(X.astype(">f8")), whole.transform(X), 1e-7, 1e-7)


def test_weights_and_na(stored):
    given, weights = values(90, 4, 3, dtype="u1") % 5, np.arange(90.0) // 30
    scaler = ss.StandardScaler(na=0).fit(stored(given), sample_weight=stored(weights, "w"))
    each = weights[:, None, None] * (given != 0)
    assert_allclose(scaler.mean_, np.average(given, (0, 1), each), 1e-13)


def test_an_error_names_the_true_row_and_changes_nothing(stored):
    given, weights = values(200, 3), np.ones(200)
    scaler = ss.StandardScaler().fit(given)
    before, good = scaler.to_dict(), stored(given, "good")
    given[187, 2], weights[150] = np.inf, -1
    bad = stored(given)
    for call in scaler.fit, scaler.partial_fit, scaler.transform:
        with pytest.raises(ss.DataError, match="column 2, row 187: the value is infinity"):
            call(bad)
    for wrong, message in (weights, "row 150"), (weights[1:], "each of 200"), (0, "is zero"):
        with pytest.raises(ss.DataError, match=message):
            scaler.fit(good, sample_weight=wrong)
    assert scaler.partial_fit(good, sample_weight=0).to_dict() == before


class Recorded:
    """An array of some other library, whose reading may be interrupted."""

    def __init__(self, array, chunks, most_reads=np.inf):
        self.array, self.shape, self.dtype, self.chunks = array, array.shape, array.dtype, chunks
        self.starts, self.most_reads = [], most_reads

    def __array__(self, *args, **kwargs):
        raise AssertionError("it was read whole")

    def __getitem__(self, box):
        if len(self.starts) == self.most_reads:
            raise KeyboardInterrupt
        self.starts.append(box[0].start)
        return self.array[box]


@for_kinds()
def test_an_interrupt_changes_nothing(kind, small_slices):
    scaler = kind.make().fit(values(9, 3))
    before = scaler.to_dict()
    with pytest.raises(KeyboardInterrupt):
        scaler.partial_fit(Recorded(values(200, 3), None, most_reads=2))
    assert scaler.to_dict() == before


def test_no_stored_chunk_is_read_twice(small_slices):
    ss.StandardScaler().fit(X := Recorded(values(100, 3), (15, 3)))
    assert X.starts == [0, 30, 60, 90]


@pytest.mark.parametrize("mode", ["c", "r+"])
def test_changes_to_a_mapped_file_are_kept(tmp_path, small_slices, mode):
    np.save(tmp_path / "x.npy", np.zeros((2000, 2)))
    X = np.load(tmp_path / "x.npy", mmap_mode=mode)
    X += 1
    assert ss.StandardScaler().fit(X).mean_.tolist() == [1, 1]
    assert X.all()


def test_a_masked_value_is_missing(small_slices):
    X = np.ma.masked_greater(values(30, 2, 4, dtype=int), 50)
    assert_allclose(ss.StandardScaler(axis=1).fit(X).mean_, X.mean((0, 2)))


def test_a_model_takes_a_stored_matrix(stored):
    given = values(60, 3)
    y = given[:, 0] > 50
    model, expected = (
        ss.ScaledClassifier().fit(stored(given), stored(y, "y")),
        ss.ScaledClassifier(),
    )
    assert_allclose(model.w, expected.fit(given, y).w)
    assert_array_equal(model.predict(stored(given, "new")), expected.predict(given))
    with pytest.raises(ss.DataError, match="expected a 2D array"):
        model.fit(stored(values(60, 2, 3), "images"), y)


def test_an_array_in_memory_is_not_converted_whole():
    X = np.ones((2000, 3, 32, 32), np.uint8)
    scaler = ss.StandardScaler(axis=1)
    assert peak_bytes(scaler.fit, X) < 12e6
    assert peak_bytes(scaler.transform, X) < 8 * X.size + 16e6


_RESIDENT = """
import re, sys, numpy as np, streamscale as ss
def peak():
    return int(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1]) * 1024
X = np.memmap(sys.argv[1], "u1", "r", shape=(2_000_000, 50), order=sys.argv[2])
for _ in range(3):
    ss.StandardScaler().fit(np.ones((50_000, 50), order=sys.argv[2]))
open("/proc/self/clear_refs", "w").write("5")
before = peak()
ss.StandardScaler().fit(X)
print(peak() - before)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize("order", "CF")
def test_a_mapped_file_does_not_stay_resident(tmp_path, order):
    with open(path := tmp_path / "x", "wb") as file:
        file.truncate(100_000_000)
    added = subprocess.check_output([sys.executable, "-c", _RESIDENT, path, order])
    assert int(added) < 50e6


def test_weights_may_be_a_column_of_arrow():
    X, weights = np.arange(600_000).reshape(-1, 2) % 7, np.arange(300_000) % 3
    scaler = ss.StandardScaler().fit(X, sample_weight=pa.chunked_array([weights]))
    assert_allclose(scaler.mean_, np.average(X, axis=0, weights=weights), rtol=1e-13)
