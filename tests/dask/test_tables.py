"""Categories and groups on two worker processes."""

import dask.dataframe as dd
import pandas as pd
import pytest

import streamscale as ss
from streamscale.dask import fit, transform
from tests.dask.support import fit_on_cluster
from tests.kinds import KINDS, assert_same, table, transformed
from tests.scalers.streams import Memory, readings

pytestmark = pytest.mark.usefixtures("client")

FRAME = table(300)
IN_ANY_ORDER = [kind for kind in KINDS if kind.is_mixed and (kind.mergeable or not kind.streams)]


@pytest.mark.parametrize("kind", IN_ANY_ORDER, ids=repr)
def test_partitions_give_the_batch_result(kind):
    data = dd.from_pandas(FRAME, npartitions=12)
    result, expected = transform(fit(kind.make(), data), data), kind.expected(FRAME, FRAME)
    assert list(result.columns) == list(expected)
    assert_same(result.compute(), expected)


@pytest.mark.parametrize("kind", IN_ANY_ORDER, ids=repr)
def test_files_give_the_batch_result(kind, client, tmp_path):
    paths = [tmp_path / f"{index}.csv" for index in range(4)]
    for index, path in enumerate(paths):
        FRAME[index::4].to_csv(path, index=False)
    transformer = fit_on_cluster(paths, kind.make(), scheduler=client.scheduler.address)
    assert_same(transformed(transformer, FRAME), kind.expected(FRAME, FRAME))


@pytest.mark.parametrize("by_group", [False, True])
def test_a_halflife_in_time_takes_partitions_and_files_in_any_order(by_group, client, tmp_path):
    make, frame = Memory(halflife="40s", by_group=by_group).make, pd.DataFrame(readings(300))
    expected, paths = make().fit_transform(frame), [tmp_path / f"{n}.csv" for n in range(3)]
    data = dd.from_pandas(frame.sample(frac=1, random_state=0), npartitions=9, sort=False)
    assert_same(transform(fit(make(), data), data).compute().sort_index(), expected)
    for index, path in enumerate(paths):
        frame[index::3].to_csv(path, index=False)
    from_files = fit_on_cluster(paths, make(), scheduler=client.scheduler.address)
    assert_same(from_files.transform(frame), expected)


def test_groups_that_expire_need_their_rows_in_order():
    with pytest.raises(ss.SettingsError, match="fit it on one machine"):
        fit(Memory(by_group=True, expire="9s").make(), dd.from_pandas(pd.DataFrame(readings(9))))
