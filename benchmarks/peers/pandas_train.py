"""DATA TEST EPOCHS: fit a scaler, read the file again for each epoch, and print the accuracy."""

import json
import sys
from collections.abc import Iterator
from typing import Any

import pandas as pd
from sklearn.linear_model import SGDClassifier
from sklearn.preprocessing import StandardScaler


def chunks(path: str) -> Iterator[tuple[Any, Any]]:
    for chunk in pd.read_csv(path, dtype="float64", chunksize=100_000):
        labels = chunk.pop("label").to_numpy()
        yield chunk.to_numpy(), labels


data, test, epochs = sys.argv[1:]
scaler = StandardScaler()
for X, _ in chunks(data):
    scaler.partial_fit(X)

# The default schedule's steps are far too large for scaled features.
model = SGDClassifier(
    loss="log_loss", penalty=None, learning_rate="invscaling", eta0=0.3, random_state=0
)
for _ in range(int(epochs)):
    for X, y in chunks(data):
        model.partial_fit(scaler.transform(X), y, classes=[0, 1])

right = rows = 0
for X, y in chunks(test):
    right += int((model.predict(scaler.transform(X)) == y).sum())
    rows += len(y)
print(json.dumps({"accuracy": right / rows}))
