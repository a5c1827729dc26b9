"""What every scaler promises about the mapping that it hands out."""

import dataclasses
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import streamscale as ss
from streamscale.table.table import Table
from tests.scalers.kinds import for_kinds
from tests.scalers.routes import sample


@for_kinds()
def test_a_mapping_is_not_changed_by_what_its_scaler_does_later(kind):
    scaler = kind.make().fit(sample())
    mapping, expected = scaler.state.function(), scaler.transform(sample(seed=1))
    scaler.learn_one({"a": 1e3, "b": 1e9, "c": 1.0})
    assert not scaler.transform(sample(seed=1)).equals(expected)
    scaler.set_params(impute=True).partial_fit(sample(seed=2).assign(new=1.0))
    for same in (mapping, pickle.loads(pickle.dumps(mapping))):
        assert_frame_equal(same.transform(sample(seed=1)), expected, check_exact=True)
        assert same.inputs.features.names == ["a", "b", "c"]
    arrays = [field for field in mapping.parameters if isinstance(field, np.ndarray)]
    assert arrays
    assert not any(array.flags.writeable for array in arrays)
    with pytest.raises(dataclasses.FrozenInstanceError):
        mapping.inputs = None


@for_kinds(is_affine=True)
def test_a_mappings_numbers_are_enough_to_scale_by(kind):
    rows = sample().to_numpy()
    k = kind.make().fit(rows).state.function().parameters
    by_hand = k.low + (rows - k.center - k.center_low) / k.scale * (k.high - k.low)
    assert_allclose(by_hand, kind.expected(rows, rows), rtol=1e-13, atol=1e-13)


@for_kinds(mergeable=True)
@pytest.mark.parametrize("order", [1, -1])
def test_a_scaler_from_a_file_merges_with_one_from_rows(kind, order, tmp_path):
    (tmp_path / "a.csv").write_text("id,x\nfirst,1\nsecond,3\n")
    parts = [ss.fit_file(tmp_path / "a.csv", kind.make()), kind.make().fit([{"x": 8, "z": 5}])]
    merged = ss.merge(parts[::order])
    assert merged.columns == merged.feature_names_in_.tolist() == ["x", "z"]
    assert np.array_equal([merged.mean_, merged.n_samples_seen_], [[4, 5], [3, 1]])
    assert merged.transform_one({"id": "third"}) == {"id": "third"}


def test_functions_take_a_table_to_a_table_and_so_chain():
    table = Table.of_columns({"x": np.array([2.0, 6.0]), "town": ["Graz", "Linz"]}, 2)
    encoded = ss.Preprocessor().fit(table).state.function().transform(table)
    scaled = ss.MinMaxScaler().fit(encoded).state.function().transform(encoded)
    columns = {name: scaled[name].tolist() for name in scaled}
    assert columns == {"x": [0, 1], "town=Graz": [1, 0], "town=Linz": [0, 1]}
