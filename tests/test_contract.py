"""What every transformer promises, whatever way the rows take."""

import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn.base
import sklearn.exceptions
from hypothesis import given
from hypothesis import strategies as st

import streamscale as ss
from streamscale.registry import METHODS
from tests.kinds import (
    CLONES,
    CONTAINERS,
    COPIES,
    KINDS,
    NUMBERS,
    assert_same,
    for_kinds,
    table,
    transformed,
)

PROBE = table(30, seed=99).replace({"Zell": "Steyr", "m3": "m4"})


@st.composite
def split_tables(draw):
    """Return a table, and the same in chunks. Long chunks take other code than short ones."""
    size, gaps = draw(st.sampled_from([12, 1, 40, 300, 1500])), draw(st.sampled_from([0.1, 0, 0.5]))
    frame = table(size, draw(st.integers(0, 999)), gaps)
    cuts = sorted(draw(st.lists(st.integers(0, size), max_size=4)))
    return frame, [frame[a:b] for a, b in zip([0, *cuts], [*cuts, size], strict=True)]


def learned_by_rows(transformer, frame):
    for row in frame.to_dict("records"):
        transformer.learn_one(row)
    return transformer


def test_every_method_is_under_the_contract():
    tested = {type(kind.make()).__name__ for kind in KINDS}
    assert {"Chain", "Cross", *(method.class_name for method in METHODS.values())} <= tested


@for_kinds(streams=True)
@given(tables=split_tables(), data=st.data())
def test_any_chunks_rows_containers_and_saves_give_the_batch_result(kind, tables, data):
    (frame, chunks), transformer = tables, kind.make()
    if not kind.mergeable:  # The oracle needs a value in the window of all rows.
        chunks = [*chunks, table(1)]
        frame = pd.concat(chunks, ignore_index=True)
    for chunk in chunks:
        if len(chunk) < 50 and data.draw(st.booleans()):
            learned_by_rows(transformer, chunk)
        else:
            transformer.partial_fit(CONTAINERS[data.draw(st.sampled_from([*CONTAINERS]))][0](chunk))
        if data.draw(st.booleans()):
            transformer = COPIES[data.draw(st.sampled_from(["dict", "pickle"]))](transformer, None)
    assert_same(transformed(transformer, PROBE), kind.expected(frame, PROBE))


@for_kinds(mergeable=True)
@given(tables=split_tables(), data=st.data())
def test_any_merge_tree_gives_the_batch_result(kind, tables, data):
    parts = [kind.make().partial_fit(chunk) for chunk in tables[1]]
    while len(parts) > 1:
        left, right = (parts.pop(data.draw(st.integers(0, len(parts) - 1))) for _ in range(2))
        before = left.to_dict(), right.to_dict()
        parts.append(left.merge(right))
        assert (left.to_dict(), right.to_dict()) == before
    assert_same(transformed(parts[0], PROBE), kind.expected(tables[0], PROBE))


@for_kinds(streams=False)
def test_what_needs_several_passes_takes_no_chunks_and_does_not_merge(kind):
    fitted = kind.make().fit(table())
    for transformer in (kind.make(), fitted):
        for learn in (
            transformer.partial_fit,
            lambda rows, to=transformer: learned_by_rows(to, rows),
        ):
            with pytest.raises(ss.SettingsError, match=r"fit the \w+ first and freeze it"):
                learn(table())
    with pytest.raises(ss.DataError, match="cannot merge"):
        fitted.merge(fitted)


@for_kinds(mergeable=False, streams=True)
def test_a_transformer_that_forgets_cannot_be_merged(kind):
    with pytest.raises(ss.DataError, match="cannot be merged"):
        kind.make().fit(table()).merge(kind.make().fit(table()))


@for_kinds(mergeable=True)
@pytest.mark.parametrize("size", [60, 1500])
def test_whole_weights_equal_repeated_rows(kind, size):
    frame, counts = table(size), np.resize([2, 0, 1, 5], size)
    frame.loc[1, ["town", "machine"]] = "never counted"
    repeated = frame.loc[frame.index.repeat(counts)].reset_index(drop=True)
    transformer = kind.make().fit(frame, sample_weight=counts)
    assert_same(transformed(transformer, PROBE), kind.expected(repeated, PROBE))


@for_kinds()
@pytest.mark.parametrize("container", CONTAINERS)
def test_what_goes_in_comes_out_and_is_not_modified(kind, container):
    wrap, unwrap = CONTAINERS[container]
    data = wrap(frame := table(200))
    result = transformed(kind.make().fit(data), data)
    assert type(result) is type(data)
    assert_same(unwrap(result), kind.expected(frame, frame))
    assert_same(unwrap(data), table(200))


@for_kinds()
def test_a_row_gives_what_it_gives_in_a_chunk(kind):
    for transformer in (kind.make().fit(table()), kind.make().fit(table()).freeze()):
        expected = kind.expected(table(), PROBE)
        rows = pd.DataFrame(map(transformer.transform_one, PROBE.to_dict("records")))
        assert_same(rows.reindex(columns=list(expected)), expected)


@for_kinds()
def test_columns_match_by_name_and_outputs_stand_where_their_input_stood(kind):
    transformer, backwards = kind.make().fit(table()), PROBE.iloc[::-1, ::-1]
    result = transformed(transformer, backwards)
    assert_same(result, kind.expected(table(), backwards))
    assert result.index.equals(backwards.index)
    if isinstance(transformer, ss.FeatureHasher):
        return  # A sparse matrix has only the columns that are numbers.
    assert transformer.get_feature_names_out().tolist() == list(transformed(transformer, table()))
    assert transformer.get_feature_names_out(list(backwards)).tolist() == list(result)


@for_kinds(has_inverse=True)
@pytest.mark.parametrize("container", CONTAINERS)
def test_inverse_undoes_transform(kind, container):
    wrap, unwrap = CONTAINERS[container]
    transformer = kind.make().fit(table())
    result = transformer.inverse_transform(transformer.transform(wrap(table())))
    assert_same(unwrap(result), table())


@for_kinds()
@pytest.mark.parametrize("way", COPIES | CLONES)
def test_frozen_means_frozen(kind, way, tmp_path):
    frozen = kind.make().fit(table()).freeze()
    before = frozen.to_dict()
    for transformer in (frozen, (COPIES | CLONES)[way](frozen, tmp_path)):
        learned_by_rows(transformer.fit(PROBE).partial_fit(PROBE.assign(new=1.0)), PROBE)
        transformer.learn_many(PROBE)
        transformed(transformer.fit(PROBE), PROBE)
        assert transformer.frozen
        assert transformer.to_dict() == before
    whole = pd.concat([table(), PROBE], ignore_index=True)
    thawed = frozen.unfreeze().partial_fit(PROBE) if kind.streams else frozen.unfreeze().fit(whole)
    assert_same(transformed(thawed, PROBE), kind.expected(whole, PROBE))


@for_kinds()
@pytest.mark.parametrize("way", CLONES)
def test_a_clone_keeps_only_the_settings_of_an_unfrozen_transformer(kind, way):
    assert CLONES[way](kind.make().fit(table()), None).to_dict() == kind.make().to_dict()


@for_kinds(mergeable=True)
def test_a_merged_transformer_is_frozen_only_if_all_parts_are(kind):
    frozen, thawed = kind.make().fit(table()).freeze(), kind.make().fit(table())
    pairs = [(frozen, frozen), (frozen, thawed), (thawed, frozen)]
    assert [ss.merge(pair).frozen for pair in pairs] == [True, False, False]


@for_kinds()
def test_reading_never_changes_the_state(kind):
    transformer = kind.make().fit(table())
    before = copy.deepcopy(transformer.to_dict())
    result = transformed(transformer, PROBE)
    if kind.has_inverse:
        transformer.inverse_transform(result)
    transformer.transform_one({"town": "new", "machine": "new", "heat": 1.0, "stranger": 2.0})
    transformer.summary()
    if kind.learns:
        transformer.drift(PROBE)
    assert transformer.to_dict() == before


@for_kinds(streams=True)
@pytest.mark.parametrize("size", [4, 2000])
def test_a_refused_update_names_its_place_and_changes_nothing(kind, size):
    transformer = kind.make().fit(table())
    before = transformer.to_dict()
    for name in kind.oracles:
        rows = table(size, seed=1).replace({"Graz": "new", "m1": "new"}).to_dict("records")
        rows[2][name] = np.inf if name in NUMBERS else ["a", "list"]
        for learn in (transformer.partial_fit, transformer.fit):
            with pytest.raises(ss.DataError, match=f"column '{name}', row 2"):
                learn(rows)
        with pytest.raises(ss.DataError, match=f"column '{name}'"):
            transformer.learn_one(rows[2])
        assert transformer.to_dict() == before


@for_kinds(streams=True)
def test_an_empty_chunk_is_no_update_and_gives_an_empty_chunk(kind):
    transformer = kind.make().fit(table())
    before = transformer.to_dict()
    assert transformer.partial_fit(table()[:0]).to_dict() == before
    assert list(transformed(transformer, table()[:0])) == list(transformed(transformer, table()))


@for_kinds(learns=False)
def test_what_learns_nothing_needs_no_fit(kind):
    unfitted, expected = kind.make(), kind.expected(table(), PROBE)
    assert_same(transformed(unfitted, PROBE), expected)
    rows = pd.DataFrame(map(unfitted.transform_one, PROBE.to_dict("records")))
    assert_same(rows.reindex(columns=list(expected)), expected)
    assert unfitted.to_dict() == kind.make().to_dict()


@for_kinds(learns=True)
def test_use_before_learning_is_an_error_that_both_libraries_catch(kind):
    unfitted = kind.make()
    uses = unfitted.transform, unfitted.inverse_transform, unfitted.drift
    for use in (*uses, lambda _: unfitted.summary()):
        with pytest.raises(ss.NotFittedError, match="not fitted") as caught:
            use(table())
        for error in (caught.value, pickle.loads(pickle.dumps(caught.value))):
            assert isinstance(error, sklearn.exceptions.NotFittedError)
    assert not hasattr(unfitted, "mean_")


@for_kinds()
@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
def test_files_give_the_batch_result_and_come_back(kind, suffix, tmp_path):
    frame, paths = table(300), [tmp_path / f"{name}.{suffix}" for name in ("a", "b", "out", "back")]
    form = "ndjson" if suffix == "jsonl" else suffix
    for path, part in zip(paths, (frame[:100], frame[100:]), strict=False):
        getattr(pl.from_pandas(part), f"write_{form}")(path)
    transformer = ss.fit_file(paths[:2], kind.make())
    assert_same(transformed(transformer, PROBE), kind.expected(frame, PROBE))
    ss.transform_file(transformer, paths[:2], paths[2])
    read = getattr(pl, f"read_{form}")
    assert_same(read(paths[2]).to_pandas(), kind.expected(frame, frame))
    if kind.has_inverse:
        ss.transform_file(transformer, paths[2], paths[3], inverse=True)
        assert_same(read(paths[3]).to_pandas(), frame)
