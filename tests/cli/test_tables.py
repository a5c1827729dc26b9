"""`--method M:COLUMNS` and `--by`, through every command."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import streamscale as ss
from tests.kinds import KINDS, assert_same, by_machine, robust, table

FLAGS = "--method robust:income --method ordinal:plan --method onehot"
OLD, NEW = table(600), table(400, seed=1)


@pytest.fixture(autouse=True)
def files(in_a_folder_with_notes):
    OLD.to_csv("a.csv", index=False)
    NEW.to_csv("b.csv", index=False)
    OLD.assign(y=np.where(OLD["town"] == "Graz", "yes", "no")).to_csv("y.csv", index=False)


def expected(learned, rows):
    result = KINDS[-1].expected(learned, rows)
    return result.assign(income=by_machine(robust)(learned, rows, "income"))


def test_fit_update_and_merge_give_the_batch_result(command):
    said = command(f"fit a.csv {FLAGS} --by machine -o a.json").err
    assert "Encoding 2 of them as categories: 'town', 'plan'\nGrouping by 'machine'" in said
    command(f"fit b.csv {FLAGS} --by machine -o b.json")
    command("fit b.csv --update a.json -o updated.json")
    command("merge a.json b.json -o merged.json")
    for name in ("updated", "merged"):
        command(f"transform {name}.json b.csv -o out.csv")
        assert_same(pd.read_csv("out.csv"), expected(pd.concat([OLD, NEW], ignore_index=True), NEW))


@pytest.mark.parametrize(
    ("flags", "scaler"),
    [
        ("--method quantile --output-distribution normal", ss.QuantileTransformer),
        ("--method power --power-method box-cox --no-standardize", ss.PowerTransformer),
    ],
)
def test_one_numeric_method_saves_a_plain_transformer_with_its_settings(command, flags, scaler):
    command(f"fit a.csv {flags} --columns income -o s.json")
    saved = ss.load("s.json")
    assert type(saved) is scaler
    assert {"normal", "box-cox"} & set(map(str, saved.get_params().values()))
    assert not getattr(saved, "standardize", False)


def test_the_encoders_settings_have_flags(command):
    command("fit a.csv --method onehot --max-categories 3 --min-frequency 5 -o s.json")
    encoder = ss.load("s.json").categorical
    assert (encoder.max_categories, encoder.min_frequency) == (3, 5)


def test_show_tells_of_every_part(command):
    command(f"fit a.csv {FLAGS} --by machine -o s.json")
    shown = command("show s.json").out
    assert re.search(r"town +OneHotEncoder +5 +True", shown)
    count = OLD.query("machine == 'm2'")["income"].count()
    assert re.search(rf"m2 +income +{count} ", shown)
    assert json.loads(command("show s.json --json").out)["class"] == "Preprocessor"


def test_drift_names_the_group_and_the_category_that_changed(command):
    command(f"fit a.csv {FLAGS} --by machine -o s.json")
    assert "No drift" in command("drift s.json b.csv").out
    changed = NEW.assign(heat=NEW["heat"] + 5 * (NEW["machine"] == "m2"), plan="gold")
    changed.to_csv("c.csv", index=False)
    lines = command("drift s.json c.csv", status=3).out.splitlines()
    found = {tuple(line.split()[:2]) for line in lines if line.endswith("yes")}
    assert found == {("m2", "heat"), ("(all)", "plan")}


def test_a_command_that_leaves_text_out_names_the_flag_that_takes_it(command):
    said = command("fit a.csv -o s.json").err
    assert "'town', 'machine', 'plan': it holds text or booleans (--method onehot" in said
    assert "--method onehot" not in command("fit a.csv --method onehot -o s.json").err


def test_train_learns_from_categories(command):
    said = command("train y.csv --target y --holdout 0.3 --method onehot -o m.json").out
    assert re.search(r"accuracy: 1\.0000", said)
    command("predict m.json b.csv -o out.csv")
    assert (pd.read_csv("out.csv")["prediction"] == "yes").equals(NEW["town"] == "Graz")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--by engine", "no column 'engine'"),
        ("--method power:incme", "no column 'incme'"),
        ("--method power:heat --method quantile:heat", "'heat' is given more than one method"),
        ("--method power --method quantile", "for the same columns"),
        ("--method power:heat --exclude heat", "both excluded and given a method"),
        ("--method power --power-method box-cox", "column 'heat': Box-Cox takes only"),
        ("--by heat --method robust:heat", "'heat' is a key"),
        ("--unseen error", "give --by"),
        ("--max-categories 3", "does not apply"),
    ],
)
def test_bad_flags_are_named_and_nothing_is_saved(command, flags, message):
    status = 1 if re.search("column '", message) else 2
    assert message in command(f"fit a.csv {flags} -o s.json", status=status).err
    assert not Path("s.json").exists()


@pytest.mark.parametrize("flags", ["--columns town", "--method power:town"])
def test_text_that_is_named_as_a_number_gets_advice_that_works(command, flags):
    said = command(f"fit a.csv {flags} -o s.json", status=1).err
    assert "--skip-bad-rows" not in said
    advice = said.split("as categories with ")[1]
    command(f"fit a.csv {flags if '--columns' in flags else ''} {advice} -o s.json")
    assert "town=Graz" in ss.load("s.json").get_feature_names_out()
