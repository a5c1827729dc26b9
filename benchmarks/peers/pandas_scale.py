"""DATA [OUTPUT]: fit on pandas chunks and print the statistics; then write the scaled file."""

import json
import sys

import pandas as pd
from sklearn.preprocessing import StandardScaler

data, *outputs = sys.argv[1:]
features = pd.read_csv(data, nrows=0).columns.drop("label")
types = dict.fromkeys(features, "float64")

scaler = StandardScaler()
for chunk in pd.read_csv(data, usecols=features, dtype=types, chunksize=100_000):
    scaler.partial_fit(chunk)
print(json.dumps({"mean": scaler.mean_.tolist(), "var": scaler.var_.tolist()}))

for output in outputs:
    with open(output, "w", newline="") as file:
        for index, chunk in enumerate(pd.read_csv(data, dtype=types, chunksize=100_000)):
            chunk[features] = scaler.transform(chunk[features])
            chunk.to_csv(file, header=index == 0, index=False)
