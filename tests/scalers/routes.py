"""The routes by which the same chunks can reach a scaler, and by which rows can be scaled."""

import numpy as np
import pandas as pd
import pytest

import streamscale as ss

NAN = float("nan")


def sample(rows=40, seed=0):
    """Return a frame with ordinary, offset and tiny units."""
    noise = np.random.default_rng(seed).normal(size=(rows, 3))
    return pd.DataFrame(noise * [3, 1, 1e-9] + [-2, 1e9, 0], columns=["a", "b", "c"])


def _weighted(chunks, weights):
    return zip(chunks, [None] * len(chunks) if weights is None else weights, strict=True)


def by_rows(make, chunks, weights=None):
    scaler = make()
    for chunk, shares in _weighted(chunks, weights):
        for index, row in enumerate(chunk):
            scaler.learn_one(dict(enumerate(row)), w=1.0 if shares is None else shares[index])
    return scaler


def by_chunks(make, chunks, weights=None):
    scaler = make()
    for chunk, shares in _weighted(chunks, weights):
        scaler.partial_fit(chunk, sample_weight=shares)
    return scaler


def by_columns(make, chunks, weights=None):
    return by_chunks(make, [np.asfortranarray(chunk) for chunk in chunks], weights)


def by_merging(make, chunks, weights=None):
    parts = _weighted(chunks, weights)
    return ss.merge(make().partial_fit(chunk, sample_weight=shares) for chunk, shares in parts)


ROUTES = [by_rows, by_chunks, by_columns, by_merging]
for_routes = pytest.mark.parametrize("learn", ROUTES)


def routes_of(kind):
    return [route for route in ROUTES if kind.mergeable or route is not by_merging]


def scaled(scaler, rows):
    """Return rows scaled as a chunk, having checked that one at a time gives the same bits."""
    result = scaler.transform(rows)
    for row, expected in zip(rows, result, strict=True):
        present = {key: value for key, value in enumerate(expected) if not np.isnan(value)}
        assert scaler.transform_one(dict(enumerate(row))) == present
    return result
