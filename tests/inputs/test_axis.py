"""`axis`, which says where an array has its features."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import streamscale as ss
from streamscale import dask as on_dask
from streamscale import export
from tests.scalers.kinds import for_kinds

IMAGES = np.random.default_rng(0).uniform(1, 9, (4, 3, 3, 2))
FRAME = pd.DataFrame(np.random.default_rng(1).normal(size=(3, 3)), columns=list("abc"))


@for_kinds()
@pytest.mark.parametrize("axis", [0, 1, -3])
def test_it_equals_moving_that_axis_to_the_end(kind, axis):
    moved = np.moveaxis(IMAGES, axis, -1)
    weights = np.arange(len(moved))
    ours = kind.make(axis=axis).fit(IMAGES).partial_fit(IMAGES, sample_weight=weights)
    last = kind.make().fit(moved).partial_fit(moved, sample_weight=weights)
    for method in "transform", "transform_many", "learn_transform":
        result = getattr(ours, method)(IMAGES)
        assert result.flags.c_contiguous
        assert_allclose(np.moveaxis(result, axis, -1), getattr(last, method)(moved), 1e-7, 1e-7)
    assert_allclose(
        ours.inverse_transform(ours.transform(IMAGES)),
        np.moveaxis(last.inverse_transform(last.transform(moved)), -1, axis),
    )


def test_small_square_matrices_with_features_in_rows():
    X = FRAME.to_numpy().copy()
    scaler = ss.StandardScaler(axis=0).partial_fit(X).partial_fit(X)
    assert_allclose(scaler.transform(X), ((X.T - X.mean(1)) / X.std(1)).T)


def test_one_image_needs_an_axis_that_counts_from_the_end():
    scaler = ss.StandardScaler(axis=1).fit(IMAGES)
    expected = scaler.transform(IMAGES)[0]
    for one in (
        scaler,
        ss.from_dict(scaler.to_dict()),
        pickle.loads(pickle.dumps(scaler)),
        ss.merge([scaler]),
    ):
        for call in one.transform, one.partial_fit, one.learn_transform, one.drift:
            with pytest.raises(ss.DataError, match=r"X\[None\], or count from the end.*axis=-3"):
                call(IMAGES[0])  # Its height equals its number of channels.
    assert_array_equal(scaler.set_params(axis=-3).transform(IMAGES[0]), expected)


@pytest.mark.parametrize(
    ("axis", "message"), [(4, "has no axis=4"), (1.0, "whole"), (None, "whole")]
)
def test_a_wrong_axis(axis, message):
    with pytest.raises(ValueError, match=message):
        ss.StandardScaler(axis=axis).fit(IMAGES)


USES = {
    "frame": lambda scaler: scaler.fit(FRAME).transform(FRAME),
    "lists": lambda scaler: scaler.fit_transform(FRAME.to_numpy().tolist()),
    "model": lambda scaler: ss.ScaledRegressor(scaler).fit(FRAME.to_numpy(), [1, 2, 4]).w,
    "online model": lambda scaler: ss.ScaledRegressor(scaler).partial_fit(FRAME, [1, 2, 4]).w,
    "groups": lambda scaler: ss.GroupedScaler(scaler, by="k").fit_transform(FRAME.assign(k=1)),
    "preprocessor": lambda scaler: ss.Preprocessor(numeric=scaler).fit_transform(FRAME),
    "file": lambda scaler: ss.fit_file("x.csv", scaler).mean_,
    "online file": lambda s: ss.scale_file("x.csv", "y.csv", s, online=True).mean_,
    "trained file": lambda s: ss.train_file("x.csv", "c", scaler=s, task="regression").model.w,
    "pandas output": lambda s: s.set_output(transform="pandas").fit_transform(FRAME.to_numpy()),
}
USES_ONCE_FITTED = {
    "frame": lambda scaler: scaler.inverse_transform(FRAME),
    "dict": lambda scaler: scaler.transform_one({"a": 1.0})["a"],
    "learned dict": lambda scaler: scaler.learn_one({"a": 1.0}) or scaler.mean_,
    "online dict": lambda scaler: scaler.learn_transform({"a": 1.0})["a"],
    "file": lambda s: (ss.transform_file(s, "x.csv", "y.csv"), pd.read_csv("y.csv"))[1],
    "export": lambda scaler: len(export.to_onnx(scaler).graph.node),
}


@pytest.mark.parametrize(
    ("uses", "name"),
    [(uses, name) for uses in (USES, USES_ONCE_FITTED) for name in uses],
    ids=lambda one: one if isinstance(one, str) else "new" if one is USES else "fitted",
)
def test_a_table_takes_only_the_axis_of_its_columns(uses, name, tmp_path, monkeypatch):
    def use(axis):
        scaler = ss.StandardScaler() if uses is USES else ss.StandardScaler().fit(FRAME)
        return uses[name](scaler.set_params(axis=axis))

    monkeypatch.chdir(tmp_path)
    FRAME.to_csv("x.csv", index=False)
    assert_allclose(use(1), use(-1))
    for axis in 0, -2:
        with pytest.raises(ss.SettingsError, match=f"in columns, but the scaler has axis={axis}"):
            use(axis)


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_on_dask(axis):
    lazy, expected = da.from_array(IMAGES, chunks=2), ss.StandardScaler(axis=axis).fit(IMAGES)
    result = on_dask.transform(on_dask.fit(ss.StandardScaler(axis=axis), lazy), lazy)
    assert result.shape == IMAGES.shape
    assert_allclose(result.compute(), expected.transform(IMAGES))


def test_one_sample_is_refused_after_a_change_of_axis_and_as_a_list():
    scaler = ss.StandardScaler().fit(np.moveaxis(IMAGES, 1, -1)).set_params(axis=1)
    with pytest.raises(ss.DataError, match="Give one sample a batch axis"):
        scaler.transform(IMAGES[0])
    assert_array_equal(scaler.transform(IMAGES)[0], scaler.set_params(axis=0).transform(IMAGES[0]))
    sequences = IMAGES[..., 0]
    with pytest.raises(ss.DataError, match="Give one sample a batch axis"):
        ss.StandardScaler(axis=1).fit(sequences).transform(sequences[0].tolist())
