import os
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import streamscale as ss
from streamscale.models.training import spool


@pytest.fixture(autouse=True)
def _small_spool_blocks(monkeypatch):
    monkeypatch.setattr(spool, "BLOCK_BYTES", 16 * 500)
    monkeypatch.setattr(spool, "_PAGE_BYTES", 16 * 7)


def frame_of(n_rows):
    """The target `row` tells the rows apart."""
    random = np.random.default_rng(0)
    towns = random.choice(["Graz", "Linz", "Wels"], n_rows, p=[0.6, 0.3, 0.1])
    return pd.DataFrame({"x": random.normal(5, 2, n_rows), "town": towns, "row": range(n_rows)})


def fitted(**settings):
    prep = ss.Preprocessor(categorical=ss.OrdinalEncoder(), exclude=["row"], **settings)
    return prep.fit(frame_of(500))


def joined(batches):
    return [np.concatenate(field) for field in zip(*batches, strict=True)]


def order_of(batches):
    return joined(batches)[2].tolist()


@pytest.mark.parametrize("shuffle", [True, False])
@pytest.mark.parametrize(
    ("n_rows", "size", "count"),
    [(1, 4, 1), (3, 1, 3), (5, 2, 2), (1201, 100, 3), (1203, 100, 3), (3001, 1200, 2), (90, 7, 8)],
)
def test_shards_get_each_row_once_in_equally_many_batches(n_rows, size, count, shuffle):
    frame, prep, settings = frame_of(n_rows), fitted(), {"batch_size": size, "shuffle": shuffle}
    shards = [
        ss.Batches(frame, prep, target="row", shard=(index, count), **settings)
        for index in range(count)
    ]
    list(shards[0])  # The shards share neither a seed nor an epoch.
    epochs = [list(shard) for shard in shards]
    assert sorted(row for epoch in epochs for row in order_of(epoch)) == list(range(n_rows))
    assert {len(one) for one in [*shards, *epochs]} == {-(-n_rows // (size * count))}
    for shard, epoch in zip(shards, epochs, strict=True):
        sizes = [len(batch.target) for batch in epoch]
        assert set(sizes[:-2]) <= {size}
        assert 0 < min(sizes) <= max(sizes) <= size
        assert sum(sizes) == shard.n_rows
        assert shuffle or order_of(epoch) == sorted(order_of(epoch))


@pytest.mark.parametrize(("n_rows", "size"), [(2, 10), (4, 1)])
def test_shards_that_cannot_have_equally_many_batches_are_refused(n_rows, size):
    with pytest.raises(ss.DataError, match="equally many batches"):
        ss.Batches(frame_of(n_rows), fitted(), batch_size=size, shard=(0, 3))


def test_a_seed_repeats_the_order_and_epochs_differ():
    first, again, other, unseeded, unseeded_too = (
        ss.Batches(frame_of(2000), fitted(), target="row", seed=seed)
        for seed in (0, 0, 1, None, None)
    )
    orders = [order_of(one) for one in (first, first, first, other, unseeded, unseeded_too)]
    assert len(set(map(tuple, orders))) == 6
    assert [order_of(again), order_of(again)] == orders[:2]
    again.set_epoch(1)
    assert [order_of(again), order_of(again)] == orders[1:3]


@pytest.mark.parametrize("shard", [(0, 1), (1, 2)])
@pytest.mark.parametrize("labels", [np.arange(6000) // 3000, np.arange(6000) % 2])
def test_labels_that_are_sorted_or_take_turns_give_mixed_batches(labels, shard):
    frame = frame_of(6000).assign(row=labels)
    batches = ss.Batches(frame, fitted(), target="row", batch_size=250, seed=0, shard=shard)
    assert all(0.35 < batch.target.mean() < 0.65 for batch in batches)


@pytest.mark.parametrize("source", ["csv", "jsonl", "parquet", "chunks"])
def test_a_row_keeps_its_values_and_is_read_only_once(source, small_blocks):
    frame, path = frame_of(3000), f"data.{source}"
    frame.loc[[7, 8], "town"] = None, "Rome"
    frame.to_csv("data.csv", index=False)
    frame.to_json("data.jsonl", orient="records", lines=True, double_precision=15)
    frame.to_parquet("data.parquet")
    fitted().save("prep.json")
    chunks = (frame[start : start + 700] for start in range(0, 3000, 700))
    data = chunks if source == "chunks" else path
    batches = ss.Batches(data, "prep.json", target="row", spool_dir=".")
    for name in "data.csv", "data.jsonl", "data.parquet", "prep.json":
        os.remove(name)
    assert os.name == "nt" or os.listdir() == []
    assert (batches.number_names, batches.code_names, batches.code_sizes) == (["x"], ["town"], [5])
    learned, code_of = frame_of(500)["x"], {"Rome": 1, "Graz": 2, "Linz": 3, "Wels": 4}
    for _ in range(2):
        numbers, codes, target = joined(batches)
        assert (numbers.dtype, codes.dtype, target.dtype) == (np.float32, np.int64, np.float32)
        rows = frame.loc[target.astype(int)]
        expected = (rows["x"] - learned.mean()) / learned.std(ddof=0)
        np.testing.assert_allclose(numbers[:, 0], expected, rtol=2**-23)
        assert codes[:, 0].tolist() == [code_of.get(town, 0) for town in rows["town"]]


def test_every_kind_of_column_is_what_onnx_serves():
    onnxruntime = pytest.importorskip("onnxruntime")
    from streamscale.export import to_onnx

    frame = frame_of(300).assign(shop=list("abc") * 100, raw=0.5, heat=np.arange(300.0) ** 2)
    steps = [
        ss.OrdinalEncoder(columns=["shop"], max_categories=3),
        ss.StandardScaler(columns=["x"], impute=True),
        ss.GroupedScaler(by="shop", columns=["heat"]),
    ]
    prep = ss.Preprocessor(steps, numeric="passthrough", exclude=["row"]).fit(frame)
    frame.loc[0, ["x", "town", "shop"]] = np.nan, "Rome", "z"
    frame.loc[1, ["town", "shop"]] = ""
    batches = ss.Batches(frame, prep, shuffle=False)
    assert batches.number_names == ["x", "town=Graz", "town=Linz", "town=Wels", "raw", "heat"]
    (batch,) = batches
    assert batch.target is None
    assert batch.numbers[:2, 1:4].sum() == 0
    assert np.unique(batch.codes).tolist() == list(range(*batches.code_sizes))
    session = onnxruntime.InferenceSession(to_onnx(prep).SerializeToString())
    (served,) = session.run(None, {c.name: frame[c.name].to_numpy() for c in session.get_inputs()})
    np.testing.assert_array_equal(batch.codes, served[:, [4]])
    np.testing.assert_allclose(batch.numbers, np.delete(served, 4, axis=1), rtol=2**-23)


def test_a_plain_scaler_or_encoder_gives_just_its_own_columns():
    frame, X = frame_of(50), np.arange(12.0).reshape(6, 2)
    (batch,) = ss.Batches(frame, ss.MaxAbsScaler(columns=["x"]).fit(frame))
    assert (batch.numbers.shape, batch.codes.shape) == ((50, 1), (50, 0))
    (batch,) = ss.Batches(frame, ss.OrdinalEncoder(columns=["town"]).fit(frame))
    assert (batch.numbers.shape, batch.codes.shape) == ((50, 0), (50, 1))
    (batch,) = ss.Batches(X, ss.MaxAbsScaler().fit(X), shuffle=False)
    np.testing.assert_array_equal(batch.numbers, np.float32(X / [10, 11]))


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize(
    ("cells", "given", "classes", "expected"),
    [
        (["tea", "rum", "tea", "milk"], None, ["milk", "rum", "tea"], [2, 1, 2, 0]),
        (["yes", "no", "no", "yes"], None, ["no", "yes"], [1, 0, 0, 1]),
        (["tea"] * 4, ["rum", "tea", "milk"], ["rum", "tea", "milk"], [1] * 4),
        ([7, 3, 3, 5], range(3, 8, 2), [3, 5, 7], [2, 0, 0, 1]),
        ([7, 3, 3, 5], None, None, [7, 3, 3, 5]),
        ([True, False, False, True], None, None, [1, 0, 0, 1]),
    ],
)
def test_a_target_is_a_number_or_the_index_of_a_class(suffix, cells, given, classes, expected):
    frame = frame_of(4).assign(row=cells)
    frame.to_csv("data.csv", index=False)
    frame.to_json("data.jsonl", orient="records", lines=True)
    frame.to_parquet("data.parquet")
    settings = {"target": "row", "classes": given, "shuffle": False}
    (batch,) = batches = ss.Batches(f"data.{suffix}", fitted(), **settings)
    assert (batches.classes, batch.target.tolist()) == (classes, expected)
    assert batch.target.dtype == (np.float32 if classes is None else np.int64)
    for index in range(4):  # A shard of one row knows the classes of all.
        assert ss.Batches(frame, fitted(), shard=(index, 4), **settings).classes == classes


@pytest.mark.parametrize(
    ("line", "settings", "message"),
    [
        (",Graz,1", {}, "line 4.*column 'x': the number is missing.*impute=True"),
        ("1e300,Graz,1", {}, "line 4.*column 'x': the result is too large"),
        ("1,Graz,1e40", {}, "line 4.*the target.*too large"),
        ("1,Graz,", {}, "line 4.*column 'row': the target is missing"),
        ("1,Graz,many\n" * 9, {}, r"line 4.*column 'row': 'many' is not a number.*classes=\["),
        ("1,Graz,2", {"classes": [0, 1]}, "line 4.*column 'row': '2' is none of the classes 0, 1"),
    ],
)
def test_a_bad_row_stops_every_shard_with_its_place(line, settings, message):
    with open("data.csv", "w") as file:
        file.write(f"x,town,row\n1,Graz,0\n2,Linz,1\n{line}\n")
    for index in range(2):
        with pytest.raises(ss.DataError, match=message):
            ss.Batches("data.csv", fitted(), target="row", shard=(index, 2), **settings)


@pytest.mark.parametrize("encoder", [ss.OrdinalEncoder, ss.OneHotEncoder])
def test_a_category_that_was_never_learned_gets_a_note(encoder, caplog):
    with caplog.at_level("INFO", "streamscale"):
        ss.Batches(frame_of(3).assign(town="Rome"), encoder(columns=["town"]).fit(frame_of(9)))
    assert "'Rome' was never learned" in caplog.text


def test_rows_without_a_target_can_be_skipped():
    frame = frame_of(4).assign(row=["b", None, "a", None])
    chunks = [frame[3:], frame[:3]]
    batches = ss.Batches(chunks, fitted(), target="row", shuffle=False, skip_bad_rows=True)
    assert (batches.classes, order_of(batches)) == (["a", "b"], [1, 0])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"batch_size": 0}, "batch_size"),
        ({"seed": -1}, "seed"),
        ({"shard": 1}, r"\(index, count\)"),
        ({"shard": (2, 2)}, "index of the shard"),
        ({"target": "X"}, "has learned it as a feature"),
        ({"target": ["row"]}, "one column"),
        ({"target": "absent"}, "absent"),
        ({"classes": [0, 1]}, "target="),
        ({"target": "row", "classes": [1, 1]}, "each label once"),
        ({"target": "row", "classes": {0, 1}}, "must be a list"),
        ({"batchsize": 1}, "unknown argument"),
        ({"spool_dir": "absent"}, "cannot spool to absent"),
    ],
)
def test_a_wrong_argument_is_named(settings, message):
    with pytest.raises(ss.StreamscaleError, match=message):
        ss.Batches(frame_of(5), fitted(), **settings)


def test_what_cannot_work_is_refused():
    with pytest.raises(ss.NotFittedError, match=r"fit_file\(data, transformer, exclude='row'"):
        ss.Batches(frame_of(5), ss.Preprocessor(), target="row")
    with pytest.raises(ss.DataError, match="no rows"):
        ss.Batches(frame_of(0), fitted())
    with pytest.raises(ss.DataError, match="town"):
        ss.Batches(frame_of(5)[["x"]], fitted())
    with pytest.raises(ss.SettingsError, match="cannot be pickled"):
        pickle.dumps(ss.Batches(frame_of(5), fitted()))


def test_the_rows_are_not_kept_in_memory():
    chunk, prep = frame_of(5000), fitted()
    list(ss.Batches(chunk, prep))
    tracemalloc.start()
    try:
        n_rows = sum(len(batch.codes) for batch in ss.Batches([chunk] * 60, prep))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert n_rows == 300_000
    assert peak < 16 * n_rows / 3  # A spooled row has 16 bytes.
