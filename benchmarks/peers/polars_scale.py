"""DATA [OUTPUT]: print the statistics from a streaming query; then write the scaled file.

Columns of text become one-hot columns. The output has the format of the input.
"""

import json
import sys

import polars as pl

data, *outputs = sys.argv[1:]
kind = data.rpartition(".")[2]
scan = {"csv": pl.scan_csv, "jsonl": pl.scan_ndjson, "parquet": pl.scan_parquet}[kind]
rows = scan(data)
schema = rows.drop("label").collect_schema()
texts = [name for name, dtype in schema.items() if dtype == pl.String]
features = [name for name in schema if name not in texts]

x = pl.col(features)
wanted = {"mean": x.mean(), "var": x.var(ddof=0), "min": x.min(), "max": x.max()}
queries = [expression.name.prefix(key) for key, expression in wanted.items()]
queries += [pl.col(name).unique().implode() for name in texts]
found = rows.select(queries).collect(engine="streaming").row(0, named=True)
print(json.dumps({key: [found[key + name] for name in features] for key in wanted}))

for output in outputs:
    scaled = rows.select(
        *((pl.col(name) - found["mean" + name]) / found["var" + name] ** 0.5 for name in features),
        *(
            (pl.col(name) == category).cast(pl.UInt8).alias(f"{name}={category}")
            for name in texts
            for category in sorted(found[name])
        ),
        "label",
    )
    if kind == "parquet":
        scaled.sink_parquet(output, compression="snappy")  # That is what streamscale writes.
    else:
        (scaled.sink_csv if kind == "csv" else scaled.sink_ndjson)(output)
