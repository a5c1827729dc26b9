"""Frames and arrays on two worker processes, against exact arithmetic and one machine."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import sparse

import streamscale as ss
from streamscale.dask import fit, transform
from tests.exact import assert_exact, columns_of, rank_error
from tests.scalers.kinds import for_kinds
from tests.scalers.routes import sample

pytestmark = pytest.mark.usefixtures("client")

FRAME = (sample(200) + np.array([0, 1e15, 0])).mask(np.eye(200, 3, dtype=bool))
FRAME.loc[50:120, "a"] = np.nan
ARRAY = FRAME.to_numpy()


def with_empty_partitions(frame):
    """Return 20 partitions, of which the first nine and the last are empty, and their rows."""
    kept = frame.index.to_series().between(90, 189)
    data = dd.from_pandas(frame.assign(kept=kept), npartitions=20)
    return data[data["kept"]].drop(columns="kept"), frame[kept]


def fails(*_):
    raise AssertionError("the data was computed")


@for_kinds(mergeable=True)
def test_a_frame_with_empty_partitions_gives_the_batch_result(kind):
    data, rows = with_empty_partitions(FRAME)
    scaler = fit(kind.make(), data)
    assert scaler.feature_names_in_.tolist() == ["a", "b", "c"]
    assert_exact(scaler, kind.columns(rows))
    assert_frame_equal(transform(scaler, data).compute(), scaler.transform(rows), check_exact=True)


@pytest.mark.parametrize("chunks", [(200, 3), (70, 1), ((0, 150, 0, 50), (2, 1))], ids=str)
def test_an_array_split_by_row_and_column_gives_the_batch_result(chunks):
    data = da.from_array(ARRAY, chunks)
    scaler = fit(ss.StandardScaler(), data)
    assert_exact(scaler, columns_of(ARRAY))
    assert_array_equal(transform(scaler, data).compute(), scaler.transform(ARRAY))


def test_an_array_of_sequences_has_its_features_on_the_last_axis():
    data = da.from_array(sequences := ARRAY.reshape(20, 10, 3), (7, 4, 2))
    scaler = fit(ss.StandardScaler(), data)
    assert_exact(scaler, columns_of(ARRAY))
    assert_array_equal(transform(scaler, data).compute(), scaler.transform(sequences))


def test_an_array_need_not_know_its_length():
    data, rows = da.from_array(ARRAY, (50, 2)), ARRAY[ARRAY[:, 0] > 0]
    data = data[data[:, 0] > 0]
    scaler = fit(ss.StandardScaler(), data)
    assert_exact(scaler, columns_of(rows))
    assert_array_equal(transform(scaler, data).compute(), scaler.transform(rows))


def test_sparse_blocks_stay_sparse():
    data = da.from_array(np.diag([2.0, -4, 8]), (2, 3)).map_blocks(sparse.csr_matrix)
    result = transform(fit(ss.MaxAbsScaler(), data), data).compute()
    assert_array_equal(result.toarray(), np.diag([1, -1, 1]))


def test_robust_quartiles_keep_their_rank_error():
    values = np.random.default_rng(0).lognormal(size=(400_000, 1))
    scaler = fit(ss.RobustScaler(), da.from_array(values, 20_000))
    found, ordered = scaler._state.statistic.at([0.25, 0.5, 0.75], 1)[0], np.sort(values[:, 0])
    assert max(map(rank_error, [ordered] * 3, found, [0.25, 0.5, 0.75])) <= 0.001
    assert (scaler.center_[0], scaler.scale_[0]) == (found[1], found[2] - found[0])


def test_the_bits_do_not_depend_on_where_the_work_runs():
    data = dd.from_pandas(FRAME, npartitions=20)
    on_cluster = fit(ss.StandardScaler(), data)
    with dask.config.set(scheduler="threads"):
        assert fit(ss.StandardScaler(), data).to_dict() == on_cluster.to_dict()


def test_a_worker_killed_midway_costs_no_row_and_counts_none_twice(client, tmp_path):
    workers, mark = set(client.run(os.getpid).values()), tmp_path / "killed"

    def part(index):
        if index == 25 and not mark.exists():
            mark.write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        return FRAME[5 * index : 5 * index + 5]

    scaler = fit(ss.StandardScaler(), dd.from_map(part, range(40), meta=FRAME[:0]))
    assert int(mark.read_text()) in workers - set(client.run(os.getpid).values())
    assert_exact(scaler, columns_of(FRAME))


def test_other_columns_pass_through_and_the_declared_types_are_true():
    frame = FRAME.assign(id="007", n=range(200), small=np.float32(1.5)).astype(
        {"id": "string[pyarrow]"}
    )
    data, names = dd.from_pandas(frame, npartitions=3), ["small", "n", "a"]
    scaler = fit(ss.StandardScaler(columns=names), data)
    assert_exact(scaler, columns_of(frame[names]))
    assert scaler.get_feature_names_out().tolist() == list(frame)
    lazy = transform(scaler.set_output(transform="polars"), data)
    expected = scaler.set_output(transform="default").transform(frame)
    assert_frame_equal(lazy.compute(), expected, check_exact=True)
    assert (lazy.dtypes.to_dict(), lazy.divisions) == (expected.dtypes.to_dict(), data.divisions)


@pytest.mark.parametrize(("given", "result"), [("f4", "f4"), ("u1", "f8"), ("f8", "f8")])
def test_an_array_declares_the_type_that_it_gets(given, result):
    lazy = transform(ss.StandardScaler().fit(np.eye(2)), da.ones((4, 2), chunks=2, dtype=given))
    assert lazy.dtype == lazy.compute().dtype == result


def test_output_names_follow_the_frame_not_the_columns_setting():
    scaler = fit(ss.StandardScaler(columns=list(FRAME)[::-1]), dd.from_pandas(FRAME, npartitions=2))
    assert scaler.get_feature_names_out().tolist() == list(FRAME)


def test_fit_starts_afresh_in_the_scaler_that_it_is_given():
    scaler = ss.StandardScaler().fit([{"old": 1, "a": 99}])
    scaler.transform_one({"a": 1})
    assert fit(scaler, dd.from_pandas(FRAME, npartitions=4)) is scaler
    assert_exact(scaler, columns_of(FRAME))
    assert scaler.transform_one({"a": 1}) == scaler.transform({"a": 1})


@for_kinds()
def test_a_frozen_scaler_stays_as_it_is_and_reads_nothing(kind):
    scaler = kind.make().fit(sample()).freeze()
    before = scaler.to_dict()
    assert fit(scaler, dd.from_map(fails, [0], meta=sample(0))).to_dict() == before


@for_kinds(forgets=True)
def test_a_scaler_that_forgets_can_transform_but_not_fit(kind):
    data, scaler = dd.from_pandas(FRAME, npartitions=2), kind.make().fit(FRAME)
    with pytest.raises(ss.SettingsError, match="rows in order"):
        fit(scaler, data)
    assert_frame_equal(transform(scaler, data).compute(), scaler.transform(FRAME))


def test_transform_is_lazy_and_keeps_the_statistics_of_its_call():
    scaler = ss.StandardScaler().fit(FRAME)
    transform(scaler, dd.from_map(fails, [0], meta=FRAME[:0]))
    collections = dd.from_pandas(FRAME, npartitions=2), da.from_array(ARRAY, 100)
    early, before = [transform(scaler, data) for data in collections], scaler.transform(ARRAY)
    scaler.partial_fit(FRAME * 2)
    late, after = [transform(scaler, data) for data in collections], scaler.transform(ARRAY)
    for pair in zip(early, late, strict=True):
        assert_array_equal(dask.compute(*pair), [before, after])


@pytest.mark.parametrize("is_frame", [True, False])
def test_a_bad_value_names_its_partition_and_changes_nothing(is_frame):
    frame, scaler = FRAME.copy(), ss.StandardScaler().fit(FRAME)
    frame.loc[107, "b"], before = np.inf, scaler.to_dict()
    data = dd.from_pandas(frame, chunksize=50) if is_frame else da.from_array(frame.values, (50, 1))
    place = "index 107, column 'b'" if is_frame else "column 1"
    for use in (fit, lambda *arguments: transform(*arguments).compute()):
        with pytest.raises(ss.DataError, match=f"^partition 2, {place}, row 7: .*infinity"):
            use(scaler, data)
    assert scaler.to_dict() == before


def test_fit_numbers_partitions_as_the_frame_does_when_it_reads_only_some_columns(tmp_path):
    frame = pd.DataFrame(np.ones((80, 12))).add_prefix("x")
    frame.loc[75, "x0"] = np.inf
    dd.from_pandas(frame, chunksize=10).to_parquet(tmp_path / "parts")
    with pytest.raises(ss.DataError, match=r"^partition 7, index 75, column 'x0', row 5"):
        fit(ss.StandardScaler(columns=["x0"]), dd.read_parquet(tmp_path / "parts"))


@pytest.mark.parametrize(
    ("scaler", "data", "complaint"),
    [
        (ss.StandardScaler(), dd.from_pandas(FRAME[:0]), "no rows"),
        (ss.StandardScaler(), dd.from_pandas(FRAME.assign(id="x")), "'id', row 0: 'x' is not"),
        (ss.StandardScaler(columns=["a", "z"]), dd.from_pandas(FRAME), "'z', which the data"),
        (ss.StandardScaler(), dd.from_pandas(FRAME)["a"], "to_frame"),
        (ss.StandardScaler(), da.ones(2), "got 1D"),
        (ss.StandardScaler(), da.from_array(np.c_[[-1e200, 1e200]], 1), "past float64"),
        (ss.StandardScaler(), FRAME, "must be a Dask frame"),
        (ss.StandardScaler(clip=0), da.ones((2, 2)), "clip"),
        (ss.SingleLayer(), da.ones((2, 2)), "must be a streamscale scaler"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_fit_says_what_is_wrong(scaler, data, complaint):
    with pytest.raises(ss.StreamscaleError, match=complaint):
        fit(scaler, data)
    assert not hasattr(scaler, "n_features_in_")


def test_transform_refuses_an_unfitted_scaler_or_wrong_columns_at_once():
    scaler = ss.StandardScaler()
    with pytest.raises(ss.NotFittedError):
        transform(scaler, da.ones((2, 3)))
    with pytest.raises(ss.DataError, match="2 features"):
        transform(scaler.fit(FRAME), da.ones((2, 2)))
    with pytest.raises(ss.DataError, match="never learned 'z'"):
        transform(scaler, dd.from_pandas(FRAME.assign(z=1.0)))


def test_without_dask_the_import_names_the_extra():
    script = "import sys; sys.modules['dask'] = None; import streamscale.dask"
    root = Path(ss.__file__).parents[1]
    result = subprocess.run(
        [sys.executable, "-c", script], cwd=root, capture_output=True, text=True
    )
    assert 'pip install ".[dask]"' in result.stderr
