import json
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics, preprocessing

import streamscale as ss
from tests.files.support import cells, labelled, means, write

TABLE = "id,x,y,note\n007,1,10,NA\n008,2,,1.50\n009,6,30,a b\n010,3,20,c\n"


@pytest.fixture
def fitted(command):
    command(f"fit {write(TABLE)} -o s.json")


@pytest.fixture
def trained(command):
    labelled(300).to_csv("train.csv", index=False)
    labelled(100, seed=1).to_csv("test.csv", index=False)
    return json.loads(
        command("train train.csv --target label --test test.csv -o m.json --json").out
    )


def test_fit_says_what_it_scales_and_what_it_passes_through(command):
    result = command(f"fit {write(TABLE)} -o s.json")
    assert result.err.splitlines() == [
        "Scaling 2 columns: 'x', 'y'",
        "Passing through 'id': it holds ids, codes or labels (--method standard:id would scale it)",
        "Passing through 'note': it holds text or booleans (--method onehot would encode it)",
    ]
    assert result.out == ""
    assert means(ss.load("s.json")) == {"x": 3, "y": 20}
    assert not ss.load("s.json").frozen


def test_the_note_on_many_columns_is_one_short_line(command, cancer_csv):
    shutil.copy(cancer_csv, "data.csv")
    note = command("fit data.csv -o s.json").err.splitlines()[0]
    assert note.endswith("more")
    assert len(note) < 120


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("", preprocessing.scale),
        ("--no-with-mean", lambda x: x / x.std()),
        ("--ddof 1", lambda x: (x - 3) / x.std(ddof=1)),
        ("--clip 1", lambda x: preprocessing.scale(x).clip(-1, 1)),
        ("--method minmax --feature-range=-1,1 --clip", lambda x: (x - 1) / 2.5 - 1),
        ("--method mean", lambda x: (x - 3) / 5),
        ("--method maxabs --threads 1", lambda x: x / 6),
    ],
)
def test_flags_choose_the_scaler_and_its_settings(command, flags, expected):
    command(f"fit {write(TABLE)} -o s.json {flags}")
    command("transform s.json data.csv -o out.csv")
    np.testing.assert_allclose(pd.read_csv("out.csv").x, expected(np.array([1.0, 2, 6, 3])))


def test_transform_prints_by_default_and_keeps_other_cells(command):
    command(f"fit {write(TABLE)} -o s.json --method minmax --columns Y")
    assert command("transform s.json data.csv").out == (
        "id,x,y,note\n007,1,0.0,NA\n008,2,,1.50\n009,6,1.0,a b\n010,3,0.5,c\n"
    )


def test_inverse_undoes_transform(command, fitted):
    command("transform s.json data.csv -o out.csv")
    command("transform s.json out.csv --inverse -o back.csv")
    pd.testing.assert_frame_equal(
        pd.read_csv("back.csv"), pd.read_csv("data.csv"), check_dtype=False, rtol=1e-14
    )


def test_update_goes_on_in_place_and_respects_a_freeze(command):
    write("x\n1\n3\n", "a.csv"), write("x\n11\n13\n", "b.csv")
    command("fit a.csv -o s.json --freeze")
    assert "--unfreeze" in command("fit b.csv --update s.json -o s.json", 1).err
    assert means(ss.load("s.json")) == {"x": 2}
    command("fit b.csv --update s.json --unfreeze -o s.json")
    assert means(ss.load("s.json")) == {"x": 7}


def test_merge_takes_scalers_from_the_shell_and_from_python(command):
    write("x\n0\n2\n")
    command("fit data.csv -o a.json")
    ss.StandardScaler().fit(pd.DataFrame({"x": [10, 12], "y": [1, 3]})).save("b.json")
    for order in ("a.json b.json", "b.json a.json", "'[ab].json'"):
        command(f"merge {order} -o all.json")
        assert means(ss.load("all.json")) == {"x": 6, "y": 2}
        assert ss.load("all.json").var_[0] == 26


def test_merge_names_the_file_that_does_not_fit(command, fitted, trained):
    command("fit data.csv --method minmax -o other.json")
    assert "other.json: cannot merge" in command("merge s.json other.json -o all.json", 1).err
    assert "m.json is a ScaledClassifier" in command("merge s.json m.json -o all.json", 1).err
    assert not os.path.exists("all.json")


def test_show_prints_a_table_or_json(command, fitted):
    lines = command("show s.json").out.splitlines()
    assert lines[0] == "StandardScaler(), not frozen"
    rows = [dict(zip(lines[2].split(), line.split(), strict=True)) for line in lines[3:]]
    assert [(row["column"], row["mean"]) for row in rows] == [("x", "3"), ("y", "20")]
    columns = json.loads(command("show s.json --json").out)["columns"]
    assert [(c["name"], c["mean"], c["missing"]) for c in columns] == [("x", 3, 0), ("y", 20, 1)]


@pytest.mark.parametrize("kind", [ss.SingleLayer, ss.ScaledClassifier])
def test_show_gives_the_weights_of_any_model(command, kind):
    model = kind().fit(np.array([[0.0, 1], [1, 0], [2, 2]]), ["a", "b", "b"])
    model.save("m.json")
    shown = json.loads(command("show m.json --json").out)
    assert [column["weight"] for column in shown["columns"]] == model.w.tolist()
    assert (shown["classes"], shown["bias"]) == (["a", "b"], model.b)
    assert command("show m.json").out.count("SingleLayer") == 1


@pytest.mark.parametrize("kind", [ss.MinMaxScaler, ss.SingleLayer, ss.ScaledClassifier])
def test_show_takes_what_has_learned_nothing(command, kind):
    kind().save("e.json")
    assert "nothing learned" in command("show e.json").out
    assert json.loads(command("show e.json --json").out)["columns"] == []


def test_show_does_not_pass_control_characters_to_the_terminal(command):
    ss.StandardScaler().fit(pd.DataFrame({"\x1b[2Jx": [1.0]})).save("s.json")
    assert "\\x1b[2Jx" in command("show s.json").out


def test_the_scores_of_train_are_those_of_predict(command, trained):
    command("predict m.json test.csv -o p.csv")
    assert [row[:-2] for row in cells("p.csv")] == cells("test.csv")
    rows = pd.read_csv("p.csv")
    assert trained["accuracy"] == metrics.accuracy_score(rows.label, rows.prediction) > 0.7
    assert trained["log_loss"] == pytest.approx(metrics.log_loss(rows.label, rows.probability))
    assert trained["confusion"] == metrics.confusion_matrix(rows.label, rows.prediction).tolist()
    assert len(trained["losses"]) == trained["epochs"] > 1


def test_train_prints_losses_scores_and_the_confusion_matrix(command, trained):
    result = command("train train.csv --target label --test test.csv")
    assert "Finding the best weights for 300 rows" in result.err
    assert f"{trained['losses'][-1]:.6f}" in result.out
    assert f"Test accuracy: {trained['accuracy']:.4f} on 100 rows" in result.out
    assert result.out.split()[-4:] == ["actual", "yes", *map(str, trained["confusion"][1])]
    assert "--holdout" in command("train train.csv --target label --epochs 1").out


def test_layer_flags_reach_the_saved_model(command, trained):
    flags = "--optimizer sgd --learning-rate 0.1 --l2 0.01 --init ones --seed 3"
    command(f"train train.csv --target label --epochs 2 -o m.json {flags}")
    expected = ss.SingleLayer(
        optimizer="sgd", learning_rate=0.1, l2=0.01, init="ones", random_state=3
    )
    assert ss.load("m.json").layer_.get_params() == expected.get_params()
    assert "only with --epochs" in command(f"train train.csv --target label {flags}").err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit bad.csv", "bad.csv, line 4 (row 3), column 'a': 'oops' is not a number; pass --na"),
        ("transform m.json bad.csv", "line 4 (row 3), column 'a': 'oops'"),
        ("predict m.json bad.csv", "line 4 (row 3), column 'a': 'oops'"),
        ("train bad.csv --target label", "line 4 (row 3), column 'a': 'oops'"),
        ("train third.csv --target label", "line 4 (row 3), column 'label': 'maybe' is a third"),
        ("train train.csv --target kind", "has no column 'kind'"),
        ("train train.csv --target label --spool-dir nowhere", "--spool-dir"),
        ("fit nowhere.csv", "cannot read nowhere.csv"),
        ("fit train.csv --columns a,z", "has no column 'z'"),
        ("transform m.json data.csv", "has no column 'a', 'b', 'c'"),
        ("transform nowhere.json data.csv", "cannot read nowhere.json"),
        ("transform data.csv s.json", "is not a saved scaler or model"),
        ("predict s.json data.csv", "not a model"),
    ],
)
def test_bad_data_gives_one_message_and_leaves_files_alone(command, fitted, trained, line, message):
    start = "a,b,c,label\n1,2,3,yes\n4,5,6,no\n"
    write(start + "oops,8,9,no\n", "bad.csv"), write(start + "7,8,9,maybe\n", "third.csv")
    kind = {"fit": "s.json", "train": "m.json"}.get(line.split()[0], "data.csv")
    write(earlier := Path(kind).read_text(), "old")
    before = sorted(os.listdir())
    for output in ("old", "new"):
        result = command(f"{line} -o {output}", 1)
        assert message in result.err.splitlines()[-1]
        assert (result.out, result.err.count("Error: ")) == ("", 1)
    assert (sorted(os.listdir()), Path("old").read_text()) == (before, earlier)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit data.csv", "Missing option"),
        ("fit data.csv -o o --method mean --ddof 1", "--ddof does not apply"),
        ("fit data.csv -o o --clip wide", "--clip takes a number"),
        ("fit data.csv -o o --columns x --exclude y", "not both"),
        ("fit data.csv -o o --update s.json --method mean", "--update keeps"),
        ("fit data.csv -o o --delimiter ab", "--delimiter"),
        ("fit data.csv -o o --decimal , --thousands ,", "must differ"),
        ("fit data.csv -o o --encoding klingon", "--encoding"),
        ("fit data.csv -o o --skip-rows -1", "--skip-rows"),
        ("train data.csv --target x --holdout 1.5", "--holdout"),
        ("train data.csv --target x --epochs 0", "epochs"),
        ("train data.csv --target x --learning-rate -1", "learning_rate"),
        ("fit data.csv -o ./data.csv", "also an input"),
        ("train data.csv --target x -o data.csv", "also an input"),
        ("transform s.json data.csv -o link.csv", "also an input"),
        ("transform s.json data.csv -o s.json", "also an input"),
        ("merge s.json s.json -o s.json", "also an input"),
    ],
)
def test_bad_usage_has_status_2_and_changes_nothing(command, fitted, line, message):
    os.symlink("data.csv", "link.csv")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in command(line, 2).err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_every_reading_flag_works_on_every_command(command):
    text = "Bericht\n1.001,5:ja\n-9:nein\nfehlt:ja\n3,5:nein\nzu:viele:Zellen\n7:Ende ü\n"
    write(text.encode("cp1252"), "data.json")
    flags = (
        "--format csv --delimiter : --decimal , --thousands . --encoding cp1252 --na -9 --na fehlt "
        "--skip-rows 1 --skip-footer 1 --no-header --skip-bad-rows"
    )
    assert "skipped 1 bad row" in command(f"fit data.json -o s.json {flags}").err
    assert means(ss.load("s.json")) == {"column_1": 502.5}
    assert command(f"transform s.json data.json {flags}").out == "1,0:ja\n:nein\n:ja\n-1,0:nein\n"
    command(f"train data.json --target column_2 -o m.json {flags}")
    assert command(f"predict m.json data.json {flags}").out.startswith("1.001,5:ja:ja:0,3374")
