import base64
import copy
import datetime
import errno
import io
import json
import os
import stat
import struct

import numpy as np
import pytest

import streamscale as ss
from streamscale import storage
from streamscale.saving import verified_document

ROWS = [{"a": 0.1, "b": 1e15 + 0.5, "blank": None}, {"a": -3e-100, "b": 1e15, "blank": None}]


@pytest.fixture
def scaler():
    return ss.StandardScaler().fit(ROWS)


@pytest.fixture
def model():
    return ss.ScaledClassifier(ss.MinMaxScaler(feature_range=(-1, 1))).partial_fit(ROWS, ["n", "y"])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved.json"


def test_a_file_is_strict_json_with_a_format_and_a_version(model, path):
    model.save(path)
    document = json.loads(path.read_text(), parse_constant=pytest.fail)
    assert (document["format"], document["version"]) == ("streamscale", 2)
    assert document == model.to_dict()


def test_every_bit_survives_a_save(path):
    random = np.random.default_rng(0)
    rows = random.normal(size=(9, 200)) * 10.0 ** random.integers(-150, 150, 200)
    scaler = ss.StandardScaler().fit(rows)
    scaler.save(path)
    text, loaded = path.read_bytes(), ss.load(str(path))
    assert loaded.summary().equals(scaler.summary())
    assert loaded.transform(rows).tobytes() == scaler.transform(rows).tobytes()
    loaded.save(path)
    assert path.read_bytes() == text


def test_a_file_cut_off_anywhere_is_refused(scaler, path):
    scaler.save(path)
    text = path.read_bytes().rstrip()
    for length in range(0, len(text), 7):
        path.write_bytes(text[:length])
        with pytest.raises(ss.DataError, match=r"saved\.json is damaged"):
            ss.load(path)


@pytest.mark.parametrize(
    "text", [b"a,b\n1,2\n", b"[{}]", b"{}", b"{\xff", b'{"a":' * 100_000], ids=len
)
def test_another_kind_of_file_is_refused(path, text):
    path.write_bytes(text)
    with pytest.raises(ss.DataError, match=r"saved\.json.* saved"):
        ss.load(path)


def places(document, trail=()):
    for key, value in document.items():
        if not trail or key not in ("format", "version"):  # The outermost speak for the file.
            yield (*trail, key)
        if isinstance(value, dict):
            yield from places(value, (*trail, key))


def loads_after(change, document, place):
    document = parent = copy.deepcopy(document)
    for key in place[:-1]:
        parent = parent[key]
    change(parent, place[-1])
    try:
        ss.from_dict(document)
    except ss.DataError:
        return False
    return True


def test_a_field_of_the_wrong_type_is_refused(model):
    def spoil(parent, key):
        parent[key] = "junk"

    document = model.to_dict()
    loading = [place for place in places(document) if loads_after(spoil, document, place)]
    assert {place[-1] for place in loading} == {"positive", "na", "time"}  # These may be any text.


def test_lost_state_is_refused(model):
    document = model.to_dict()
    needed = [place for place in places(document) if "settings" not in place[:-1]]
    assert [place for place in needed if loads_after(dict.pop, document, place)] == []


@pytest.mark.parametrize(
    "damage",
    [{"var": [-1, 1, 0]}, {"mean": [1]}, {"mean": [np.nan, 1, 0]}, {"names": ["a", "a", "b"]}],
    ids=str,
)
def test_impossible_statistics_are_refused(scaler, damage):
    document = scaler.to_dict()
    document["state"] |= damage
    with pytest.raises(ss.DataError, match="damaged"):
        ss.from_dict(document)


ROBUST, DECAY, WINDOW = (
    ss.RobustScaler(),
    ss.StandardScaler(halflife=2),
    ss.MinMaxScaler(window_size=3),
)


def saved(scaler):
    return scaler.clone().fit([[4], [1], [None], [2], [2]]).to_dict()


def sketch(**changes):
    return {"sketches": [{"values": [1, 2, 4], "at": [1, 2, 1], "between": [0, 0, 0]} | changes]}


@pytest.mark.parametrize(
    ("scaler", "state"),
    [
        (ROBUST, sketch()),
        (DECAY, {"last_row": [5]}),
        (WINDOW, {"rows": 5, "window": [[None, 2, 2]], "window_weights": [1, 1, 1]}),
    ],
    ids=["robust", "decay", "window"],
)
def test_each_statistic_saves_its_own_fields_and_needs_them_all(scaler, state):
    document = saved(scaler)
    assert {key: document["state"][key] for key in state} == state
    for place in places({"state": document["state"]}):
        assert not loads_after(dict.pop, document, place)
        assert not loads_after(lambda parent, key: parent.update({key: "junk"}), document, place)


@pytest.mark.parametrize(
    ("scaler", "damage"),
    [
        (ROBUST, {"sketches": []}),
        (ROBUST, {"sketches": [None]}),
        (ROBUST, sketch(values=[1, 4, 2])),
        (ROBUST, sketch(values=[1, 2, 5])),
        (ROBUST, sketch(values=[1, None, 4])),
        (ROBUST, sketch(at=[1, 3])),
        (ROBUST, sketch(at=[1, 9, 1])),
        (ROBUST, sketch(at=[0, 3, 1])),
        (ROBUST, sketch(at=[1.5, 1.5, 1])),
        (ROBUST, sketch(at=[1, 3, 1], between=[0, -1, 0])),
        (ROBUST, sketch(at=[1, 1, 1], between=[1, 0, 0])),
        (ROBUST, sketch(values=[], at=[], between=[])),
        (
            ROBUST,
            sketch(values=np.linspace(1, 4, 3000).tolist(), at=[1] * 3000, between=[0] * 3000)
            | {"weight": [3000]},
        ),
        (DECAY, {"last_row": [6]}),
        (DECAY, {"last_row": [3]}),
        (DECAY, {"last_row": [4.5]}),
        (WINDOW, {"rows": 2}),
        (WINDOW, {"window": []}),
        (WINDOW, {"window": [[2, 2]]}),
        (WINDOW, {"window": [[2, "2", 2]]}),
        (WINDOW, {"window": [[0, -1e200, 1e200]]}),
        (WINDOW, {"window": [[0, 0, 3e154]], "window_weights": [1e9, 1, 1]}),
        (WINDOW, {"window_weights": [1, 0, 1]}),
        (WINDOW, {"window_weights": [1, 1e308, 1e308]}),
    ],
    ids=lambda value: repr(value)[:70],
)
def test_impossible_sketches_stamps_and_windows_are_refused(scaler, damage):
    document = saved(scaler)
    document["state"] |= damage
    with pytest.raises(ss.DataError, match="damaged"):
        ss.from_dict(document)


def test_a_file_can_name_only_an_estimator_class(scaler):
    with pytest.raises(ss.DataError, match="'set_threads' is no streamscale class"):
        ss.from_dict(scaler.to_dict() | {"class": "set_threads", "settings": {"count": 1}})


def test_a_newer_file_asks_for_an_upgrade(scaler, path):
    path.write_text(json.dumps(scaler.to_dict() | {"version": 99}))
    with pytest.raises(ss.DataError, match=r"version 99.*upgrade"):
        ss.load(path)


def test_a_missing_file_or_folder_is_named(scaler, tmp_path):
    for use in (ss.load, scaler.save):
        with pytest.raises(FileNotFoundError, match="nowhere") as caught:
            use(tmp_path / "nowhere" / "saved.json")
        assert isinstance(caught.value, ss.FileError)


@pytest.mark.parametrize("step", ["fsync", "replace"])
def test_a_failed_write_leaves_the_old_file_whole(scaler, model, path, monkeypatch, step):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    scaler.save(path)
    before = path.read_bytes()
    monkeypatch.setattr(os, step, fail)
    with pytest.raises(ss.FileError, match=r"saved\.json: No space"):
        model.save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_a_name_that_json_cannot_hold_is_refused_before_writing(path):
    scaler = ss.StandardScaler().fit([{datetime.date(2020, 1, 1): 1.0}])
    with pytest.raises(ss.DataError, match="cannot save"):
        scaler.save(path)
    assert not list(path.parent.iterdir())


def test_saving_again_keeps_links_and_permissions(scaler, model, path):
    scaler.save(path)
    path.chmod(0o600)
    link = path.with_name("link.json")
    link.symlink_to(path)
    model.save(link)
    assert link.is_symlink()
    assert ss.load(path).to_dict() == model.to_dict()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_a_pipe_is_written_directly(scaler, path):
    os.mkfifo(path)
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        scaler.save(path)
        assert json.load(reader) == scaler.to_dict()
    assert path.is_fifo()


@pytest.mark.parametrize("part", ["settings.scaler", "state.scaler", "state.layer"])
@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("version", 3, "has format version 3, .* upgrade"),
        ("version", None, "damaged: it has no format version"),
        ("format", "other", "damaged: a part has another format"),
    ],
)
def test_each_part_of_a_model_has_its_format_and_version_checked(model, part, key, value, message):
    document, (section, name) = model.to_dict(), part.split(".")
    document[section][name][key] = value
    with pytest.raises(ss.DataError, match=message):
        ss.from_dict(document)


@pytest.mark.parametrize("given", [None, "", io.StringIO()], ids=["none", "empty", "file"])
def test_save_and_load_need_a_path(scaler, given):
    for call in (scaler.save, ss.load):
        with pytest.raises(ss.SettingsError, match="path must name a file"):
            call(given)


def test_long_arrays_are_packed_as_little_endian_bytes(path):
    numbers = np.arange(200_003)  # They are written in more than one piece.
    storage.write_document(path, {"whole": numbers, "real": numbers / 3}, packs=True)
    saved = json.loads(path.read_text())
    for key, dtype, code, values in (
        ("whole", "<i8", "q", numbers),
        ("real", "<f8", "d", numbers / 3),
    ):
        text = base64.b64encode(struct.pack(f"<{len(values)}{code}", *values.tolist())).decode()
        assert saved[key] == {"dtype": dtype, "base64": text}


def test_a_packed_scaler_loads_unless_it_is_damaged(path):
    X = np.random.default_rng(0).normal(size=(3, 300))
    X[:, 0] = np.nan
    scaler = ss.StandardScaler().fit(X)
    storage.write_document(path, verified_document(scaler), packs=True)
    assert ss.load(path).to_dict() == scaler.to_dict()
    text = path.read_text()
    for junk in "?", "AAAA", "A" * 32:
        path.write_text(text.replace('"base64": "', f'"base64": "{junk}', 1))
        with pytest.raises(ss.DataError, match="is damaged"):
            ss.load(path)
