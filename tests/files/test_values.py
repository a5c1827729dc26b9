"""Missing values by column, units, booleans, and what a saved scaler remembers of them."""

import itertools
import json
import pickle
from pathlib import Path

import pandas as pd
import pytest
from sklearn.preprocessing import MinMaxScaler

import streamscale as ss
from tests.files.support import cells, labelled, means, numbers, refusal, write

VISITS = "visits,glucose\n0,90\n2,0\n4,110\n"


@pytest.mark.parametrize("na", ["glucose=0", "Glucose=0.0", {"glucose": 0}, {"glucose": [0, "-"]}])
@pytest.mark.parametrize("name", ["data.csv", "data.jsonl", "data.parquet"])
def test_a_value_can_be_missing_in_one_column(na, name):
    frame = pd.read_csv(write(VISITS))
    frame.to_parquet("data.parquet"), frame.to_json("data.jsonl", orient="records", lines=True)
    assert means(ss.fit_file(name, na=na)) == {"visits": 2, "glucose": 100}


def test_a_word_can_be_missing_in_one_column_of_categories_or_labels():
    write("a,b,y\nnone,none,yes\nu,v,no\nu,v,none\n")
    encoder = ss.fit_file("data.csv", ss.OneHotEncoder(), exclude="y", na="a=none")
    assert list(encoder.get_feature_names_out()) == ["a=u", "a=(missing)", "b=none", "b=v"]
    write("x,y\n1,yes\n2,no\n3,unsure\n")
    result = ss.train_file("data.csv", "y", na="y=unsure", skip_bad_rows=True, epochs=1)
    assert result.train_rows == 2


def test_a_column_of_na_that_does_not_exist_is_not_passed_over():
    write(VISITS), write('{"glucose": 1}\n', "a.jsonl"), write('{"glucose": 2}\n', "b.jsonl")
    for data, word in itertools.product(["data.csv", "a.jsonl", "?.jsonl"], ["0", "x"]):
        with pytest.raises(ss.SettingsError, match="no column 'glucos'"):
            ss.fit_file(data, na=f"glucos={word}")
    with pytest.raises(ss.SettingsError, match="two values or one"):
        ss.fit_file("data.csv", na="glucose=0,999")
    assert numbers(write("x\n1\n<=0.5\nn=a\n"), na=["<=0.5", "n=a"]) == {"x": [1, None, None]}


@pytest.mark.parametrize(
    "kind", [ss.MaxAbsScaler, lambda: ss.Preprocessor(numeric=ss.MaxAbsScaler())]
)
def test_a_scaler_remembers_what_means_missing(kind, caplog):
    write("x,y\n2,0\n-200,4\n1,-200\n")
    scaler = ss.fit_file("data.csv", kind(), output="s.json", na=[-200, "y=0"])
    for copy in "s.json", pickle.loads(pickle.dumps(scaler)), scaler.merge(scaler.clone()):
        ss.transform_file(copy, "data.csv", "out.csv")
        assert cells("out.csv")[1:] == [["1.0", ""], ["", "1.0"], ["0.5", ""]]
    assert "Reading with --na -200 --na y=0" in caplog.text
    ss.transform_file(ss.fit_file("data.csv", "s.json"), "data.csv", "again.csv")
    assert cells("again.csv") == cells("out.csv")
    assert "na" not in scaler.fit([{"x": 1, "y": 1}]).to_dict()["state"]


def test_a_scaled_value_that_equals_the_mark_for_missing_comes_back():
    scaler = ss.scale_file(write("x\n1\n2\n3\n0\n"), "out.csv", na=0)
    ss.transform_file(scaler, "out.csv", "back.csv", inverse=True)
    assert numbers("back.csv") == {"x": [1, 2, 3, None]}


def test_a_model_remembers_what_means_missing():
    frame = labelled(200)
    frame.assign(a=frame.a.mask(frame.index % 3 == 0)).to_csv("clean.csv", index=False)
    frame.assign(a=frame.a.mask(frame.index % 3 == 0, -999)).to_csv("coded.csv", index=False)
    ss.train_file("coded.csv", "label", output="m.json", na=-999, epochs=2)
    results = []
    for name in "clean.csv", "coded.csv":
        ss.predict_file("m.json", name, "out.csv")
        updated = ss.train_file(name, update="m.json", epochs=1).model.to_dict()
        scores = ss.evaluate_file("m.json", name).log_loss
        results.append((pd.read_csv("out.csv").probability.tolist(), updated, scores))
    assert results[0] == results[1]


@pytest.mark.parametrize(
    "state", [{"separators": [";", "x", ""]}, {"units": [["x", "]"]]}, {"ledger": 1}]
)
def test_a_damaged_memory_is_refused(state):
    document = ss.StandardScaler().fit([{"x": 1}]).to_dict()
    document["state"] |= state
    with pytest.raises(ss.DataError, match="damaged"):
        ss.from_dict(document)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x\n8.9%\n12.1 %\nNA\n0\n", [8.9, 12.1, None, 0]),
        ('x,n\n"$1,200.50",1\n-$3,1\n$-4,1\n', [1200.5, -3, -4]),
        ("x;n\n1.200,50\N{NO-BREAK SPACE}€;1\n-3,5 €;1\n", [1200.5, -3.5]),
        ("x\nTrue\nfalse\nNA\nTRUE\n", [1, 0, None, 1]),
    ],
)
def test_a_named_column_may_have_one_unit_or_booleans(text, expected):
    assert numbers(write(text), columns="x") == {"x": expected}
    identity = ss.StandardScaler(with_mean=False, with_std=False)
    ss.fit_file("data.csv", identity, columns="x", output="s.json")
    ss.transform_file("s.json", "data.csv", "out.jsonl")
    assert [
        json.loads(line)["x"] for line in Path("out.jsonl").read_text().splitlines()
    ] == expected


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("x\n8.9%\n0.12\n7%\n", "lacks the '%'"),
        ("x\n$1\n€2\n$3\n", "lacks the '$'"),
        ('x,n\n"$1,200",1\n$3,1\n', "is ambiguous"),
        ("x\n2.5\nTrue\n3\n", "not a number"),
    ],
)
def test_units_are_never_mixed(text, problem):
    assert problem in refusal(write(text), columns="x")


def test_a_unit_that_comes_or_goes_between_files_is_noticed():
    write("x\n8.9%\n12.1%\n", "percent.csv"), write("x\n0.089\n0.121\n", "share.csv")
    assert "has a unit" in refusal(["share.csv", "percent.csv"], columns="x")
    with pytest.raises(ss.DataError, match="has a unit"):
        ss.transform_file(ss.fit_file("share.csv"), "percent.csv", "out.csv")
    scaler = ss.fit_file("percent.csv", columns="x")
    with pytest.raises(ss.DataError, match="learned with '%', which its numbers lack here"):
        ss.transform_file(scaler, "share.csv", "out.csv")
    ss.transform_file(scaler, write("x\n8.9\n12.1\n"), "out.csv", as_data=True)
    assert numbers("out.csv")["x"] == pytest.approx([-1, 1])


@pytest.mark.parametrize("values", [[0, 0, 120, 130, 125], [-99, 5, -50, 80], [-200, 0, 300, 9]])
def test_ordinary_extremes_are_not_taken_for_marks_of_missing(values, caplog):
    ss.fit_file(write("x\n" + "\n".join(map(str, values))))
    assert "--na" not in caplog.text


@pytest.mark.parametrize("last", ["1,5;2,5", "1;2,5"])
def test_the_output_has_one_decimal_mark_though_the_input_shows_its_own_late(last):
    ss.scale_file(write("x;y\n" + "2;2\n" * 3000 + last), "out.csv", ss.MaxAbsScaler(), columns="x")
    assert numbers("out.csv")["y"][-2:] == [2, 2.5]


def test_the_output_has_one_decimal_mark_though_the_files_differ():
    write("x;y;t\n0,5;1,5;a\n", "a.csv"), write('x,y,t\n2,"1,200.25",v1.2\n0.5,1,b\n', "b.csv")
    ss.scale_file(["a.csv", "b.csv"], "out.csv", ss.MaxAbsScaler(), columns="x")
    assert cells("out.csv", ";")[1:3] == [["0,25", "1,5", "a"], ["1,0", "1200,25", "v1.2"]]


def test_digits_that_a_name_keeps_apart_are_not_run_together(caplog):
    scaler = ss.fit_file(write("lag_1_1\n1\n3\n"))
    with pytest.raises(ss.DataError, match="no column 'lag_1_1'"):
        ss.transform_file(scaler, write("lag_11\n1\n"), "out.csv")
    ss.transform_file(scaler, write("Lag 1 1\n1\n"), "out.csv")
    assert "using the column 'Lag 1 1' in place of 'lag_1_1'" in caplog.text


@pytest.mark.parametrize("others", [[0, 1, 1], [0, 2000, 700]])
def test_a_mark_for_missing_is_noticed_in_any_file(others):
    write("x\n1\n2\n", "1.csv"), write("x\n-999\n" + "\n".join(map(str, others)), "2.csv")
    assert "2.csv: -999 lies far from the other values" in refusal("?.csv")
    with pytest.raises(ss.DataError, match="-999 lies far"):
        ss.fit_file("2.csv", ss.fit_file("1.csv"))


@pytest.mark.parametrize(
    "values",
    [
        [4.99, 99.99, 12.99, 7.5],
        [4.99, -99.99, 1250, 30],
        [-2, -9, 1, 0],
        [19, 49, 999, 25],
        [-500, -999, 700, 20],
        [5, -100, 3, 1],
    ],
)
def test_a_number_that_may_well_be_real_is_read_in_silence(values, caplog):
    assert numbers(write("x\n" + "\n".join(map(str, values)))) == {"x": values}
    assert not caplog.text


@pytest.mark.parametrize(
    "kind", [ss.StandardScaler, ss.Preprocessor, lambda: ss.GroupedScaler(by="g")]
)
def test_a_mark_for_missing_is_judged_by_what_a_saved_model_learned(kind):
    rows = "x,g,y\n" + "1,a,1\n2,a,2\n4,a,3\n"
    model = ss.train_file(write(rows), "y", task="regression", scaler=kind()).model
    write("x,g,y\n-999,a,2\n", "new.csv")
    for job in ss.transform_file, ss.predict_file:
        with pytest.raises(ss.DataError, match="-999 lies far"):
            job(model, "new.csv", "out.csv")
        assert not Path("out.csv").exists()
    for last in "-999,a,2\n", "2,a,-999\n":
        with pytest.raises(ss.DataError, match="-999 lies far"):
            ss.evaluate_file(model, write(rows + last))
    assert ss.predict_file(model, "new.csv", "out.csv", na=-999) == 1
    scaler = ss.fit_file(write(rows + "-999,a,2\n"), kind(), as_data=True)
    assert ss.transform_file(scaler, "data.csv", "out.csv") == 4


def test_a_mark_is_judged_by_all_rows_and_not_by_its_block(small_blocks):
    values = [-200, -200, *[1, 2, 3] * 2000, *range(-190, 0)]
    assert numbers(write("x\n" + "\n".join(map(str, values)))) == {"x": values}


def test_numbers_among_codes_are_text():
    tickets = [f"PC {1000 + n}" if n % 4 == 3 else 2000 + 7 * n for n in range(40)]
    assert list(numbers(write("ticket,x\n" + "".join(f"{t},1\n" for t in tickets)))) == ["x"]


def test_a_flag_after_a_number_gets_a_plain_sentence():
    message = refusal(write("geo\t2030\nAA\t10 p\nBB\t20\n"), header=True)
    assert "'10 p' has a unit, a currency or another sign; write it as a plain number" in message


@pytest.mark.parametrize(
    ("thousand", "reading"),
    [("1,000", {}), ("1,000", {"thousands": ","}), ("1.000", {"decimal": ","})],
)
def test_a_label_with_a_thousands_separator_is_not_the_label_1(thousand, reading):
    write("x;y\n" + f"1;1\n2;{thousand}\n" * 20)
    model = ss.train_file("data.csv", "y", **reading).model
    assert model.classes_.tolist() == ["1", thousand]
    assert ss.evaluate_file(model, "data.csv", **reading).accuracy == 1


@pytest.mark.parametrize(("later", "warnings"), [("False", 0), ("0", 0), ("maybe", 1)])
def test_false_is_no_new_category_of_a_boolean_column(later, warnings, caplog):
    scaler = ss.fit_file(write("x,paid\n1,True\n2,False\n"), ss.Preprocessor())
    ss.transform_file(scaler, write(f"x,paid\n1,True\n2,{later}\n"), "out.csv")
    assert caplog.text.count("never learned") == warnings


def test_the_range_of_an_imported_scaler_shows_a_code_in_a_short_file():
    scaler = ss.from_sklearn(MinMaxScaler().fit(pd.DataFrame({"x": [1.0, 5.0, 9.0]})))
    with pytest.raises(ss.DataError, match="--na -999"):
        ss.transform_file(scaler, write("x,t\n-999,a\n"), "out.csv")
