"""However the rows arrive, the result is that of exact arithmetic on those remembered."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import streamscale as ss
from tests.exact import assert_exact, columns_of
from tests.scalers.kinds import for_kinds
from tests.scalers.routes import by_chunks, by_columns, by_rows, routes_of
from tests.stats.strategies import cuts, tables, weights


def assert_as_batch(kind, scaler, table, shares=None):
    assert_exact(scaler, kind.columns(table, shares))
    rows = (table if shares is None else table[shares > 0])[-5:]
    expected = kind.expected(table, rows, shares)
    assert_allclose(scaler.transform(rows), expected, rtol=1e-13, atol=1e-13)


@for_kinds()
@given(table=tables(), learn=st.sampled_from([by_chunks, by_columns]), data=st.data())
def test_any_split_into_chunks(kind, table, learn, data):
    assert_as_batch(kind, learn(kind.make, np.split(table, data.draw(cuts(table)))), table)


@for_kinds(forgets=False)
@given(table=tables(), data=st.data())
def test_any_order(kind, table, data):
    shuffled = table[data.draw(st.permutations(range(len(table))))]
    assert_as_batch(kind, by_chunks(kind.make, np.array_split(shuffled, 3)), table)


@for_kinds(mergeable=True)
@given(table=tables(gaps=True), data=st.data())
def test_any_merge_tree(kind, table, data):
    parts = [kind.make().partial_fit(chunk) for chunk in np.split(table, data.draw(cuts(table)))]
    while len(parts) > 1:
        left, right = (parts.pop(data.draw(st.integers(0, len(parts) - 1))) for _ in range(2))
        parts.append(left.merge(right))
    assert_as_batch(kind, parts[0], table)


@for_kinds()
@given(table=tables(), data=st.data())
def test_rows_mixed_with_chunks(kind, table, data):
    scaler = kind.make()
    for chunk in np.split(table, data.draw(cuts(table))):
        learn = data.draw(st.sampled_from([by_rows, by_chunks]))
        learn(lambda: scaler, [chunk])
    assert_as_batch(kind, scaler, table)


@for_kinds()
@given(table=tables(gaps=True), data=st.data())
def test_any_weights(kind, table, data):
    shares, at = kind.allowed(data.draw(weights(table))), data.draw(cuts(table))
    learn = data.draw(st.sampled_from(routes_of(kind)))
    assert_as_batch(
        kind, learn(kind.make, np.split(table, at), np.split(shares, at)), table, shares
    )


@for_kinds(forgets=False)
@given(table=tables(most_rows=30), data=st.data())
def test_whole_weights_equal_repeated_rows(kind, table, data):
    counts, at = data.draw(weights(table, [2, 0, 1, 5])), data.draw(cuts(table))
    learn = data.draw(st.sampled_from(routes_of(kind)))
    scaler = learn(kind.make, np.split(table, at), np.split(counts, at))
    assert_as_batch(kind, scaler, table.repeat(counts, axis=0))


@for_kinds()
@given(table=tables(gaps=True), data=st.data())
def test_any_gaps(kind, table, data):
    learn = data.draw(st.sampled_from(routes_of(kind)))
    assert_as_batch(kind, learn(kind.make, np.split(table, data.draw(cuts(table)))), table)


@for_kinds(has_formula=True)
@given(table=tables(gaps=True))
def test_inverse_undoes_transform(kind, table):
    scaler = kind.make().fit(table)
    table = table[-kind.forgetting.get("window_size", 0) :]
    restored = scaler.inverse_transform(scaler.transform(table))
    for before, after in zip(table.T, restored.T, strict=True):
        assert_allclose(after, before, rtol=0, atol=1e-15 * np.nanmax(np.abs(before), initial=0))


@pytest.mark.parametrize("shape", [(20_011, 1), (3_001, 5), (701, 30), (41, 301)], ids=str)
def test_chunks_of_many_blocks_are_exact_too(shape):
    random = np.random.default_rng(0)
    table = random.normal(size=shape) + np.resize([1e15, 0, -1.7e9], shape[1])
    table[: shape[0] // 2][random.random((shape[0] // 2, shape[1])) < 0.1] = np.nan
    for shares in (None, random.integers(0, 4, len(table))):
        columns = columns_of(table, shares)
        for learn in (by_rows, by_chunks, by_columns):
            assert_exact(learn(ss.StandardScaler, [table], [shares]), columns)
