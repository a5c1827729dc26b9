"""Files in an object store."""

import json
from collections.abc import Iterator
from contextlib import closing

import streamscale as ss
from benchmarks import data, moments
from benchmarks.processes import peer, streamscale
from benchmarks.race import Entry, Race
from benchmarks.registry import Setup, row


@row("s3-fit")
def s3_fit(setup: Setup) -> Iterator[Race]:
    """The fit command on Parquet in S3. STREAMSCALE_TEST_S3 names a server in place of moto."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    from tests.stores.server import Server

    n_objects, n_rows, size = setup.size(16, 2), setup.size(260_000, 5_000), 0
    with closing(Server()) as server:
        bucket, saved = server.bucket(), setup.folder / "scaler.json"
        for seed in range(n_objects):
            X, y = data.raw(n_rows, seed=seed)
            table = pa.table(dict(zip(data.names(), X.T, strict=True)) | {"label": y})
            pq.write_table(table, sink := pa.BufferOutputStream(), use_dictionary=False)
            bucket.put(f"{seed}.parquet", content := sink.getvalue().to_pybytes())
            size += len(content)
        url, settings = f"{bucket}/*.parquet", server.settings | {"AWS_ALLOW_HTTP": "true"}
        yield Race(
            f"fit, {size / 1e9:.1f} GB of Parquet in {n_objects} objects, {data.WIDTH} columns",
            Entry(
                "streamscale",
                lambda: streamscale("fit", url, "--exclude", "label", "-o", saved, **settings),
                lambda _: moments.of_streamscale(ss.load(saved)),
            ),
            [
                Entry(
                    "polars streaming", lambda: peer("polars_scale", url, **settings), json.loads, 1
                )
            ],
        )
