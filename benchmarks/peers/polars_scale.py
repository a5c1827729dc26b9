"""DATA [OUTPUT]: print the statistics from a streaming query; then write the scaled file."""

import json
import sys

import polars as pl

data, *outputs = sys.argv[1:]
features = pl.scan_csv(data).drop("label").collect_schema().names()
rows = pl.scan_csv(data, schema_overrides=dict.fromkeys(features, pl.Float64))

x = pl.col(features)
wanted = {"mean": x.mean(), "var": x.var(ddof=0), "min": x.min(), "max": x.max()}
query = rows.select(expression.name.prefix(key) for key, expression in wanted.items())
found = query.collect(engine="streaming").row(0, named=True)
print(json.dumps({key: [found[key + name] for name in features] for key in wanted}))

for output in outputs:
    rows.with_columns(
        (pl.col(name) - found["mean" + name]) / found["var" + name] ** 0.5 for name in features
    ).sink_csv(output)
