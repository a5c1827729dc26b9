"""Categories and groups on two worker processes."""

import dask.dataframe as dd
import pytest

from streamscale.dask import fit, transform
from tests.dask.support import fit_on_cluster
from tests.kinds import assert_same, for_kinds, table

pytestmark = pytest.mark.usefixtures("client")

FRAME = table(300)


@for_kinds(is_mixed=True, mergeable=True)
def test_partitions_give_the_batch_result(kind):
    data = dd.from_pandas(FRAME, npartitions=12)
    result, expected = transform(fit(kind.make(), data), data), kind.expected(FRAME, FRAME)
    assert list(result.columns) == list(expected)
    assert_same(result.compute(), expected)


@for_kinds(is_mixed=True, mergeable=True)
def test_files_give_the_batch_result(kind, client, tmp_path):
    paths = [tmp_path / f"{index}.csv" for index in range(4)]
    for index, path in enumerate(paths):
        FRAME[index::4].to_csv(path, index=False)
    transformer = fit_on_cluster(paths, kind.make(), scheduler=client.scheduler.address)
    assert_same(transformer.transform(FRAME), kind.expected(FRAME, FRAME))
