"""What any release saved still opens, whole."""

import json
import pickle
import re

import numpy as np
import pytest

import streamscale as ss
from streamscale.storage import VERSION
from tests.golden.cases import CASES, HERE, answers, teach

FILES = sorted(HERE.glob("v*/*.json"))
each_file = pytest.mark.parametrize("path", FILES, ids=lambda p: f"{p.parent.name}/{p.stem}")


def assert_holds(new, old, key=None):
    """Check that a document has all that an old one has. Only settings and a mark may be new."""
    if isinstance(old, dict) and "windows" in old:  # Format 1 had a document for each window.
        assert list(new["own_rows"]) == [one["rows"] for one in old["windows"]]
        assert new["values"] == [x for one in old["windows"] for x in one["window"][0]]
        assert new["weights"] == [w for one in old["windows"] for w in one["window_weights"]]
    elif isinstance(old, dict):
        old = {name: old[name] for name in old.keys() - {"category_words"}}  # Now any word is one.
        new = {name: new[name] for name in new.keys() - {"is_from_format_1"}}
        assert new.keys() >= old.keys() if key == "settings" else new.keys() == old.keys()
        for name in old.keys() - {"version"}:
            assert_holds(new[name], old[name], name)
    elif isinstance(old, list) and old and isinstance(old[0], dict):
        for pair in zip(new, old, strict=True):
            assert_holds(*pair)
    else:
        assert new == old


def test_every_version_has_files_and_the_newest_has_every_class():
    assert {path.parent.name for path in FILES} == {f"v{n + 1}" for n in range(VERSION)}
    saved = {type(ss.load(path)).__name__ for path in HERE.glob(f"v{VERSION}/*.json")}
    assert saved == {name for name in ss.__all__ if hasattr(getattr(ss, name), "save")}


@each_file
def test_a_file_gives_the_answers_that_it_gave_when_saved(path):
    expected = json.loads((path.parent / "answers.txt").read_text())[path.stem]
    np.testing.assert_allclose(answers(ss.load(path)), expected, rtol=1e-13)


@each_file
def test_learning_goes_on_as_if_the_file_had_never_been_saved(path):
    resumed, fresh = teach(ss.load(path), 3000, 3010), teach(CASES[path.stem](), 3000, 3010)
    # A model of version 1 keeps what was then the default.
    assert re.sub("(, )?strict=False", "", repr(resumed)) == repr(fresh)
    np.testing.assert_allclose(answers(resumed), answers(fresh), rtol=1e-12)


@each_file
def test_a_pickle_holds_what_the_file_does(path):
    own = path.with_suffix(".pickle")
    pickled = pickle.loads((own if own.exists() else own.with_stem("all")).read_bytes())[path.stem]
    assert pickled.to_dict() == ss.load(path).to_dict()


@each_file
def test_a_file_opens_whole(path):
    assert_holds(ss.load(path).to_dict(), json.loads(path.read_bytes()))


@pytest.mark.parametrize("path", sorted(HERE.glob(f"v{VERSION}/*.json")), ids=lambda p: p.stem)
def test_the_format_has_not_changed_within_its_version(path):
    assert ss.load(path).to_dict() == json.loads(path.read_bytes())
