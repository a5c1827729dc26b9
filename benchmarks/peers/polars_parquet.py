"""DATA OUTPUT COMPRESSION [sync]: standardize a Parquet file by two streaming queries."""

import os
import sys

import polars as pl

data, output, compression, *sync = sys.argv[1:]
rows = pl.scan_parquet(data)
features = rows.drop("label").collect_schema().names()

x = pl.col(features)
wanted = {"mean": x.mean(), "var": x.var(ddof=0), "min": x.min(), "max": x.max()}
queries = [expression.name.prefix(key) for key, expression in wanted.items()]
found = rows.select(queries).collect(engine="streaming").row(0, named=True)

scaled = ((pl.col(name) - found["mean" + name]) / found["var" + name] ** 0.5 for name in features)
rows.select(*scaled, "label").sink_parquet(output, compression=compression)
if sync:
    with open(output, "rb+") as file:
        os.fsync(file.fileno())
