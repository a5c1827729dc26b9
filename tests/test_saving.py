"""What is saved always loads, and what cannot be loaded is refused with its cause."""

import copy
import json
import pickle

import numpy as np
import pytest

import streamscale as ss
from streamscale import saving, storage
from streamscale.kafka import Processor
from tests.ecosystem.estimators import for_estimators
from tests.golden.cases import HERE
from tests.kinds import NUMBERS, table

ROWS, LABELS = [[1.0, 5.0], [3.0, 4.0]], [0, 1]


class MyScaler(ss.StandardScaler):
    pass


def fitted(estimator):
    return estimator.clone().partial_fit(ROWS, LABELS)


def pickled_as(estimator, version, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(storage, "VERSION", version)
        return pickle.dumps(estimator)


@for_estimators
def test_a_pickle_of_a_later_version_is_refused(estimator, monkeypatch):
    with pytest.raises(ss.DataError, match=r"pickle has format version 99.*upgrade"):
        pickle.loads(pickled_as(fitted(estimator), 99, monkeypatch))


def test_every_earlier_version_has_a_migration():
    assert len(saving.MIGRATIONS) == storage.VERSION - 1


def test_files_and_pickles_pass_each_of_their_parts_once_through_a_migration(monkeypatch):
    model, migrated = fitted(ss.ScaledClassifier()), []
    document, pickled = model.to_dict(), pickle.dumps(model)

    def migrate(part):
        migrated.append(part["class"])
        return part | {"frozen": part["class"] == "StandardScaler"}

    monkeypatch.setattr(saving, "MIGRATIONS", [*saving.MIGRATIONS, migrate])
    monkeypatch.setattr(storage, "VERSION", storage.VERSION + 1)
    assert ss.from_dict(document).scaler_.frozen
    assert pickle.loads(pickled).scaler_.frozen
    assert sorted(migrated) == sorted(["ScaledClassifier", "SingleLayer", "StandardScaler"] * 2)


@pytest.mark.parametrize("estimator", [MyScaler(), ss.ScaledClassifier(MyScaler())], ids=repr)
def test_a_subclass_is_refused_at_saving_and_the_advice_is_right(estimator, tmp_path):
    estimator = fitted(estimator)
    for save in (lambda: estimator.save(tmp_path / "saved.json"), estimator.to_dict):
        with pytest.raises(ss.SettingsError, match=r"MyScaler.*save it with pickle"):
            save()
    assert not list(tmp_path.iterdir())
    restored = pickle.loads(pickle.dumps(estimator))
    scaler = getattr(restored, "scaler_", restored)
    assert (type(scaler), scaler.mean_.tolist()) == (MyScaler, [2, 4.5])


def test_a_subclass_leaves_no_checkpoint_that_would_not_load(tmp_path):
    with Processor(MyScaler(), tmp_path) as log, pytest.raises(ss.SettingsError, match="MyScaler"):
        log.start(0)
    assert not list(tmp_path.glob("*.json"))


def test_a_state_that_would_not_load_does_not_replace_a_good_file(tmp_path):
    scaler, path = fitted(ss.StandardScaler()), tmp_path / "saved.json"
    scaler.save(path)
    good = path.read_bytes()
    scaler.state.statistic.arrays.rows[0] = 1  # That is fewer than a column's values.
    with pytest.raises(ss.DataError, match=r"nothing was saved.*more values than there are rows"):
        scaler.save(path)
    assert path.read_bytes() == good


def counts_in(document, trail=()):
    for key, value in document.items():
        if isinstance(value, dict):
            yield from counts_in(value, (*trail, key))
        elif type(value) is int and "settings" not in trail and key != "version":
            yield (*trail, key)


@for_estimators
def test_a_count_that_is_too_large_is_refused(estimator):
    document = fitted(estimator).to_dict()
    places = list(counts_in(document))
    assert ("state", "n_features") in [place[-2:] for place in places]
    for place in places:
        for count in (2**31, 2**63 - 1) if place[-1] == "n_features" else (2**63 - 1,):
            damaged = parent = copy.deepcopy(document)
            for key in place[:-1]:
                parent = parent[key]
            parent[place[-1]] = count
            with pytest.raises(ss.DataError, match="damaged"):
                ss.from_dict(damaged)


@pytest.mark.parametrize("depth", [700, 5000])
@pytest.mark.parametrize("brackets", [("[", "]"), ('{"tuple": [', "]}")], ids=["lists", "tuples"])
def test_a_deeply_nested_file_is_refused(depth, brackets, tmp_path):
    document = fitted(ss.StandardScaler()).to_dict()
    document["state"]["mean"] = "nested"
    nested = brackets[0] * depth + brackets[1] * depth
    (tmp_path / "saved.json").write_text(json.dumps(document).replace('"nested"', nested))
    with pytest.raises(ss.DataError, match="damaged"):
        ss.load(tmp_path / "saved.json")


def lists_of_names(document, trail=()):
    """Yield the place of each list that repeats what another part of the document says."""
    for key, value in document.items() if isinstance(document, dict) else enumerate(document):
        if key in ("names", "kinds") and value:
            yield (*trail, key)
        elif isinstance(value, dict | list) and key != "settings":
            yield from lists_of_names(value, (*trail, key))


def renamed(items):
    items[-1] = ["misspelt", items[-1][1]] if isinstance(items[-1], list) else "misspelt"


def trained(scaler, columns=slice(None), method="fit"):
    frame = table(40)[columns]
    model = ss.ScaledClassifier(scaler, ss.SingleLayer(epochs=1))
    return getattr(model, method)(frame, np.arange(40) % 2)


COMPOSITES = {
    "model": lambda: trained(None, NUMBERS),
    "frozen-scaler": lambda: trained(ss.MinMaxScaler().fit(table()[NUMBERS]).freeze(), NUMBERS),
    "quantile-model": lambda: trained(ss.QuantileTransformer(), NUMBERS),
    "table": lambda: ss.Preprocessor([ss.OrdinalEncoder(columns=["plan"])]).fit(table()),
    "table-model": lambda: trained(ss.Preprocessor()),
    "streaming-model": lambda: trained(ss.Preprocessor(), method="partial_fit"),
    "groups": lambda: ss.GroupedScaler(by="machine").fit(table()[["machine", *NUMBERS]]),
}


@pytest.mark.parametrize("make", COMPOSITES.values(), ids=COMPOSITES)
@pytest.mark.parametrize("change", [renamed, list.pop, lambda items: items.append(items[0])])
def test_parts_that_disagree_on_their_columns_are_refused(make, change):
    document = make().to_dict()
    places = list(lists_of_names(document))
    assert len(places) > 1
    for place in places:
        damaged = items = copy.deepcopy(document)
        for key in place:
            items = items[key]
        change(items)
        with pytest.raises(ss.DataError, match="damaged"):
            ss.from_dict(damaged)


def test_parts_that_learned_different_features_are_not_called_damaged():
    model = ss.ScaledClassifier(freeze_after=2).partial_fit([{"a": 1}, {"a": 2}], [0, 1])
    with pytest.warns(UserWarning, match="after the scaler was frozen"):
        model.learn_one({"a": 3, "c": 1}, 1)
    model.scaler_.unfreeze().learn_one({"b": 5})
    row = {"a": 1, "c": 2}
    assert ss.from_dict(model.to_dict()).predict_proba_one(row) == model.predict_proba_one(row)


@pytest.mark.parametrize("name", ["file-binary", "file-regression"])
def test_a_name_changed_in_the_layer_of_a_version_1_file_is_refused(name):
    document = json.loads((HERE / "modes-v1" / f"{name}.json").read_bytes())
    renamed(document["state"]["layer"]["state"]["names"])
    with pytest.raises(ss.DataError, match=r"damaged: .* 'misspelt'"):
        ss.from_dict(document)


def test_a_version_1_layer_may_have_a_category_that_its_scaler_no_longer_keeps():
    document = json.loads((HERE / "modes-v1" / "online-binary.json").read_bytes())
    document["state"]["scaler"]["frozen"] = True
    document["state"]["scaler"]["settings"]["categorical"] = ss.OneHotEncoder(
        min_frequency=2
    ).to_dict()
    assert "town=Steyr" in ss.from_dict(document).layer_.feature_names_in_
    assert "Steyr" not in json.dumps(ss.from_dict(document).to_dict())


def test_a_group_listed_twice_and_a_category_that_is_lost_are_refused():
    groups = COMPOSITES["groups"]().to_dict()
    groups["state"]["keys"][0]["labels"].append("m1")
    encoder = ss.OneHotEncoder().fit([["a"], ["b"]]).to_dict()
    encoder["state"]["categories"][0] |= {"labels": ["a"], "counts": [1.0]}
    for document, problem in (
        (groups, "a group is listed twice"),
        (encoder, "less than their total"),
    ):
        with pytest.raises(ss.DataError, match=problem):
            ss.from_dict(document)


def test_a_sound_file_is_not_called_damaged_when_memory_runs_out(monkeypatch):
    document = fitted(ss.StandardScaler(window_size=1000)).to_dict()

    def zeros(shape, *rest, allocate=np.zeros):
        if np.prod(shape) >= 1000:
            raise MemoryError
        return allocate(shape, *rest)

    monkeypatch.setattr(np, "zeros", zeros)
    with pytest.raises(MemoryError, match="the dict does not fit in memory"):
        ss.from_dict(document)
