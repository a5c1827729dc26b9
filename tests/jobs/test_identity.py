"""No row is counted twice, and no output replaces what it must not, under whatever name."""

import gzip
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import streamscale as ss
from streamscale.cli.run import run
from streamscale.jobs.merge import merge_files
from streamscale.jobs.workers import Workers
from streamscale.kafka import Processor, Record
from tests.files.support import cells, labelled, means, refusal, tree, write, write_tree

TABLE = {"t/a.csv": "x\n1\n", "t/b.csv": "x\n3\n"}


@pytest.fixture
def alias(monkeypatch):
    """A second name of the folder `t` that `realpath` does not see through, as a bind mount is."""
    write_tree(TABLE), os.symlink("t", "alias")
    monkeypatch.setattr(os.path, "realpath", os.path.abspath)


@pytest.mark.parametrize(
    ("data", "output"),
    [("t", "alias/"), ("t", "alias/new/"), ("t/*.csv", "alias/"), ("t/a.csv", "alias/a.csv")],
)
def test_an_input_is_not_replaced_under_another_name(alias, data, output):
    with pytest.raises(ss.SettingsError, match=r"input"):
        ss.scale_file(data, output)
    assert tree("t") == {"a.csv": "x\n1\n", "b.csv": "x\n3\n"}


def test_a_file_is_read_once_under_all_its_names(alias):
    os.link("t/a.csv", "hard.csv")
    data = ["t/a.csv", "t/a.csv", "hard.csv", "alias/a.csv", "t"]
    assert ss.scale_file(data, "out.csv").n_samples_seen_.tolist() == [2]
    assert cells("out.csv") == [["x"], ["-1.0"], ["1.0"]]
    ss.fit_file("t", output="s.json"), merge_files(["s.json", "./s.json"], "merged.json")
    assert ss.load("merged.json").n_samples_seen_.tolist() == [2]


@pytest.mark.parametrize(
    "line",
    [
        "fit -o a.csv b.csv",
        "fit -o c.data b.csv",
        "train -o a.csv b.csv --target label",
        "merge scaler.json -o a.csv",
        "export scaler.json --to python -o a.csv",
        "export scaler.json --to sql -o c.data",
        "fit b.csv -o new.json --report a.csv",
        "fit b.csv -o new.json --report c.data",
        "predict other.json b.csv -o model.json",
        "scale b.csv -o scaler.json",
        "export scaler.json --to python -o model.json",
        "fit b.csv -o model.json",
        "train b.csv --target label -o scaler.json",
        "fit b.csv -o daily.json",
        "scale b.csv -o new.csv --save daily.json",
        "fit b.csv --update scaler.json -o daily.json",
        "merge scaler.json -o daily.json",
        "fit b.csv -o state/partition-0.json",
        "merge state/partition-0.json -o state/all.json",
    ],
)
def test_an_output_replaces_only_its_own_kind(line, capsys):
    for seed, name in enumerate(["a.csv", "b.csv", "c.data"]):
        labelled(20, seed).to_csv(name, index=False)
    ss.train_file("a.csv", "label", epochs=1, output="model.json")
    shutil.copy("model.json", "other.json")
    ss.fit_file("a.csv", output="scaler.json")
    ss.fit_file("a.csv", output="daily.json", incremental=True)
    with Processor(ss.StandardScaler(), "state") as processor:
        processor.add(Record(0, 0, json.dumps({"a": 1})))
    before = tree(".")
    assert run(line.split()) == 2
    assert "choose a" in capsys.readouterr().err
    assert tree(".") == before


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="it has no /dev")
@pytest.mark.parametrize("output", ["/dev/stdout", "/dev/fd/1", "link"])
def test_a_stream_that_the_shell_opened_is_appended_to(output):
    write("x\n1\n3\n"), write("earlier\n", "log.txt"), os.symlink("/dev/stdout", "link")
    with open("log.txt", "ab") as log:
        line = [sys.executable, "-m", "streamscale", "scale", "data.csv", "-o", output]
        subprocess.run(line, stdout=log, check=True)
    assert Path("log.txt").read_text() == "earlier\nx\n-1.0\n1.0\n"


@pytest.mark.parametrize("data", ["t", "t/*.csv"])
def test_the_test_file_is_not_trained_on(data):
    os.mkdir("t")
    (
        labelled(30).to_csv("t/train.csv", index=False),
        labelled(20, 1).to_csv("t/test.csv", index=False),
    )
    training = ss.train_file(data, "label", test="./t/test.csv", epochs=1)
    assert (training.train_rows, training.test_rows) == (30, 20)
    with pytest.raises(ss.SettingsError, match="--test names the training files"):
        ss.train_file(data, "label", test="t")


@pytest.mark.parametrize("log", ["_delta_log/0.json", ".hoodie/x", "metadata/v1.metadata.json"])
@pytest.mark.parametrize(
    "data", ["t", "t/data", "t/data/d=1", "t/**/*.parquet", "t/data/d=1/a.parquet"]
)
def test_no_part_of_a_table_with_a_log_is_read(log, data):
    write_tree({f"t/{log}": "{}"}), os.makedirs("t/data/d=1")
    pd.DataFrame({"x": [1]}).to_parquet("t/data/d=1/a.parquet")
    is_whole = data == "t" and "delta" in log  # Then its log is read, which is not a true one.
    assert ("cannot read the Delta" if is_whole else "may hold rows that were deleted") in refusal(
        data
    )


@pytest.mark.parametrize("data", ["t/**/*.csv", "t/**", [*TABLE, "t/_temporary/0/c.csv"]])
def test_unfinished_files_are_not_read(data):
    write_tree(TABLE | {"t/_temporary/0/c.csv": "x\n99\n"})
    assert means(ss.fit_file(data)) == {"x": 2}


def test_all_tables_of_a_folder_are_read_or_a_doubtful_one_is_named():
    write_tree({"t/notes.txt": "x\n2\n", "t/part-0001": "x\n6\n"})
    assert means(ss.fit_file("t")) == {"x": 4}
    write("x\n1\n", "t/a.csv")
    assert "'t/notes.txt', 't/part-0001' does not show" in refusal("t")
    os.rename("t/notes.txt", "t/notes.csv"), os.rename("t/part-0001", "t/part-0001.csv")
    assert means(ss.fit_file("t")) == {"x": 3}


@pytest.mark.parametrize("name", ["a.csv.bak", "description.txt", "metadata.json", "0.json"])
def test_the_advice_on_a_doubtful_file_keeps_all_tables(name):
    write_tree({"t/a.csv": "x\n1\n", "t/b.csv.gz": gzip.compress(b"x\n3\n")})
    write('{"x": 9, "rows": 2}', f"t/{name}")
    assert f"'t/{name}' does not show" in (message := refusal("t"))
    assert "start its name with '_'" in message
    os.rename(f"t/{name}", f"t/_{name}")
    assert means(ss.fit_file("t")) == {"x": 2}


@pytest.mark.parametrize("names", [["a.json", "meta.json"], ["meta.json", "a.json"]])
@pytest.mark.parametrize("about", ['{"id": "sales", "rows": 2}', '{"title": "Sales"}'])
def test_json_that_shares_no_feature_with_the_other_files_is_refused(names, about):
    write('{"id": "a", "x": 1}\n{"id": "b", "x": 3}\n', "a.json"), write(about, "meta.json")
    assert "leave out the file that is no part of the table" in refusal(names)
    assert means(ss.fit_file(names, as_data=True))["x"] == 2


def test_json_that_only_lacks_the_features_is_read_in_silence(caplog):
    write('{"id": "a", "x": 2}\n', "a.jsonl"), write('{"id": "b"}\n', "b.jsonl")
    assert means(ss.fit_file("?.jsonl")) == {"x": 2}
    assert "in place of" not in caplog.text


@pytest.mark.parametrize("text", ["x\n3\n5\n", "x\n", "x\n4\n"])
@pytest.mark.parametrize("output", ["out.csv", "out/"])
def test_a_file_that_changes_between_the_passes_gives_no_output(text, output, monkeypatch):
    write_tree(TABLE), os.utime("t/b.csv", (0, 0))
    own = Workers.learn
    monkeypatch.setattr(Workers, "learn", lambda *a: [own(*a), write(text, "t/b.csv")][0])
    with pytest.raises(ss.DataError, match=r"b\.csv changed while it was read"):
        ss.scale_file("t", output, save="s.json")
    assert set(tree(".")) == set(TABLE)


def test_a_file_that_grows_while_it_is_written_gives_no_output(monkeypatch):
    write_tree(TABLE)
    advance = "streamscale.files.reading.progress.Bar.advance"
    own = Workers.learn

    def learn(*arguments):
        scaler = own(*arguments)
        monkeypatch.setattr(advance, lambda *_: write("x\n1\n7\n", "t/a.csv"))
        return scaler

    monkeypatch.setattr(Workers, "learn", learn)
    with pytest.raises(ss.DataError, match=r"a\.csv changed while it was read"):
        ss.scale_file("t/a.csv", "out.csv", columns="x")
    assert set(tree(".")) == set(TABLE)


@pytest.mark.parametrize("data", ["t/*.csv", "t/a.csv"])
def test_one_file_is_not_scaled_into_a_folder_of_an_earlier_scaling(data):
    write_tree(TABLE), ss.scale_file("t", "out/"), os.remove("t/b.csv")
    with pytest.raises(ss.SettingsError, match=r"holds 'out/b\.csv'"):
        ss.scale_file(data, "out/")


def test_the_output_of_a_renamed_input_is_not_left_under_the_earlier_scaling():
    write_tree(TABLE), ss.scale_file("t", "out/", save="out/s.json")
    os.rename("t/b.csv", "t/c.csv")
    with pytest.raises(ss.SettingsError, match=r"holds 'out/b\.csv'"):
        ss.scale_file("t", "out/")
    os.remove("out/b.csv"), ss.scale_file("t", "out/")
    assert set(tree("out")) == {"a.csv", "c.csv", "s.json"}


@pytest.mark.parametrize(
    "line",
    [
        "scale -o t/a.csv t/b.csv",
        "scale data.csv --output t/a.csv t/b.csv",
        "transform s.json data.csv -o t/a.csv t/b.csv",
        "merge -o r.json s.json",
    ],
)
def test_a_pattern_that_the_shell_expanded_after_the_output_flag_is_refused(line, capsys):
    write_tree(TABLE), ss.fit_file(write("x\n2\n"), output="s.json").save("r.json")
    before = tree(".")
    assert run(line.split()) == 2
    assert "put -o" in capsys.readouterr().err
    assert tree(".") == before


@pytest.mark.parametrize(
    "line",
    ["scale data.csv -o o.csv", "fit -o o.json data.csv", "export s.json --to python -o o.py"],
)
def test_a_command_replaces_its_own_output(line):
    ss.fit_file(write("x\n1\n2\n"), output="s.json")
    assert [run(line.split()), run(line.split())] == [0, 0]


def test_the_test_file_is_not_trained_on_as_a_copy_or_from_standard_input():
    labelled(30).to_csv("a.csv", index=False), labelled(20, 1).to_csv("b.csv", index=False)
    shutil.copy("b.csv", "test.csv")
    assert ss.train_file("?.csv", "label", test="test.csv", epochs=1).train_rows == 30
    line = [sys.executable, "-m", "streamscale", "train", "-", "--target", "label"]
    with open("b.csv") as file:
        done = subprocess.run([*line, "--test", "b.csv"], stdin=file, capture_output=True)
    assert (done.returncode, b"--test names the training files" in done.stderr) == (2, True)


def test_a_copy_is_not_learned_twice():
    labelled(30).to_csv("a.csv", index=False), shutil.copy("a.csv", "b.csv")
    assert "b.csv has the same content as 'a.csv'" in refusal("?.csv")
    with pytest.raises(ss.DataError, match="same content"):
        ss.train_file("?.csv", "label")
    assert ss.fit_file("?.csv", as_data=True).n_samples_seen_[0] == 60
    write_tree({f"t/d={day}/a.csv": "x\n2\n" for day in (1, 2)})
    write_tree({"t/d=1/b.csv": "x\n", "t/d=1/c.csv": "x\n"})
    assert ss.fit_file("t").n_samples_seen_.tolist() == [2]


def test_a_part_of_a_table_with_a_log_is_known_by_its_content():
    write_tree({"t/_delta_log/0.json": "{}"}), pd.DataFrame({"x": [1]}).to_parquet("t/part-0")
    assert "may hold rows that were deleted" in refusal("t/part-0")
