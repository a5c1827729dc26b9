"""Dask collections, held in the memory of two worker processes."""

import contextlib
from collections.abc import Iterator
from typing import Any

import streamscale as ss
from benchmarks import data, moments
from benchmarks.race import Entry, Race
from benchmarks.registry import Setup, row

_PARTITIONS = 16


@contextlib.contextmanager
def _spread(setup: Setup, *, as_frame: bool) -> Iterator[tuple[Any, str]]:
    import dask
    import dask.array as da
    import dask.dataframe as dd
    from distributed import Client, LocalCluster, wait

    rows = setup.size(250_000, 500)
    blocks = [dask.delayed(data.raw)(rows, seed=seed)[0] for seed in range(_PARTITIONS)]
    X = da.concatenate([da.from_delayed(block, (rows, data.WIDTH), float) for block in blocks])
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, scheduler_kwargs={"dashboard": False}, **local) as cluster,
        Client(cluster),
    ):
        held = (dd.from_dask_array(X, data.names()) if as_frame else X).persist()
        wait(held)
        yield held, f"Dask {'frame' if as_frame else 'array'}, {len(X):,} x {data.WIDTH}"


def _fit(setup: Setup, *, as_frame: bool) -> Iterator[Race]:
    from dask_ml.preprocessing import StandardScaler

    from streamscale.dask import fit

    with _spread(setup, as_frame=as_frame) as (X, what):
        yield Race(
            f"fit, {what}",
            Entry("streamscale", lambda: fit(ss.StandardScaler(), X), moments.of_streamscale),
            [Entry("dask-ml", lambda: StandardScaler().fit(X), moments.of_sklearn)],
        )


@row("dask-array")
def dask_array(setup: Setup) -> Iterator[Race]:
    """Fit on a Dask array, beside dask-ml."""
    yield from _fit(setup, as_frame=False)


@row("dask-frame")
def dask_frame(setup: Setup) -> Iterator[Race]:
    """Fit on a Dask frame, beside dask-ml."""
    yield from _fit(setup, as_frame=True)
