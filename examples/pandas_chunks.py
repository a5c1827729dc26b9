"""Fit a scaler on a CSV chunk by chunk, freeze it, and train a classifier on the scaled chunks.

Only one chunk is in memory at a time. Writes scaler.json to the working folder.
"""

from pathlib import Path

import pandas as pd

import streamscale as ss

DATA = Path(__file__).parent / "data" / "breast_cancer.csv"
TARGET = "diagnosis"


def chunks(*, test):
    """Yield the features and labels of the test rows (every fifth) or of the training rows."""
    with pd.read_csv(DATA, chunksize=100) as reader:
        for chunk in reader:
            rows = chunk[(chunk.index % 5 == 0) == test]
            yield rows.drop(columns=TARGET), rows[TARGET]


scaler = ss.StandardScaler()
for features, _ in chunks(test=False):
    scaler.partial_fit(features)
scaler.freeze().save("scaler.json")
print(scaler.summary().head())

layer = ss.SingleLayer()
for _ in range(10):
    for features, labels in chunks(test=False):
        layer.partial_fit(scaler.transform(features), labels)

# Test rows are scaled by the training statistics, never by their own.
scaler = ss.load("scaler.json")
right = total = 0
for features, labels in chunks(test=True):
    right += (layer.predict(scaler.transform(features)) == labels).sum()
    total += len(labels)
print(f"\ntest accuracy: {right / total:.4f} ({right} of {total})")
