"""One rule gives a column its kind, in a file, on a topic and in memory."""

import datetime
import json
import re
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from river import linear_model

import streamscale as ss
from streamscale.cli.run import run
from tests.files.support import cells, in_a_folder_with_notes, means, write  # noqa: F401
from tests.kafka.support import process, records

CUSTOMERS = "customer_id,zip,income,churned\n1001,94110,52000.5,0\n1002,10001,61000,1\n"


def scaled_by_each_source(rows):
    """Return the columns that a scaler takes from CSV, JSON Lines, Parquet and a topic."""
    frame = pd.DataFrame(rows)
    frame.to_csv("t.csv", index=False)
    frame.to_parquet("t.parquet")
    write("\n".join(map(json.dumps, rows)), "t.jsonl")
    process("state", records(rows, partitions=2))
    assert run(["merge", "state/*.json", "-o", "topic.json"]) == 0
    scalers = [*map(ss.fit_file, ["t.csv", "t.jsonl", "t.parquet"]), ss.load("topic.json")]
    return [scaler.feature_names_in_.tolist() for scaler in scalers]


@pytest.mark.parametrize("flags", [[], ["--method", "robust"], ["--method", "power:income"]])
def test_scale_takes_only_the_quantities_and_says_why(flags, capsys):
    assert run(["scale", write(CUSTOMERS), "-o", "out.csv", *flags]) == 0
    rows = cells("out.csv")[1:]
    assert [row[:2] + row[3:] for row in rows] == [["1001", "94110", "0"], ["1002", "10001", "1"]]
    assert [float(row[2]) for row in rows] == pytest.approx([-1, 1])
    said = capsys.readouterr().err
    assert "'customer_id', 'zip': it holds ids" in said
    assert "'churned': it holds only 0 and 1 (--method standard:churned" in said


@pytest.mark.parametrize("flags", [["--columns", "zip,churned"], ["--method", "standard:churned"]])
def test_naming_a_column_overrides_the_rule(flags):
    assert run(["scale", write(CUSTOMERS), "-o", "out.csv", *flags]) == 0
    assert [row[3] for row in cells("out.csv")[1:]] == ["-1.0", "1.0"]


def test_a_number_is_an_id_only_after_a_word_for_something_that_is_numbered():
    ids, quantities = ["ticket_no", "CustNo", "order number"], ["votes_no", "NO", "atomic_number"]
    rows = [dict.fromkeys(ids + quantities, n) for n in (3, 9)]
    summary = ss.Preprocessor(categorical="passthrough").fit(rows).summary()
    assert list(summary.index[summary["is_feature"]]) == quantities


@pytest.mark.parametrize("first", [[], [ss.LogTransformer(columns=["z"])]], ids=["alone", "chain"])
@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet"])
def test_numbers_that_a_preprocessor_passes_through_reach_the_file(first, kind, caplog):
    scaler = ss.Preprocessor([ss.StandardScaler(columns=["x"])], numeric="passthrough")
    scaler = ss.Chain([*first, scaler]) if first else scaler
    scaler = ss.scale_file(write("x,y,z\n1,5.50,0\n3,7,0\n"), f"out.{kind}", scaler)
    assert re.search("Passing through 'y'.*: the scaler has numeric='passthrough'", caplog.text)
    ss.transform_file(scaler, f"out.{kind}", "back.csv", inverse=True)
    for name, x in (f"out.{kind}", [-1, 1]), ("back.csv", [1, 3]):
        (table,) = ss.read_chunks(name, columns=["x", "y"])
        assert (list(table["x"]), list(table["y"])) == (x, [5.5, 7])


def test_the_note_claims_no_scaling_where_all_passes_through(caplog):
    scaler = ss.Preprocessor(numeric="passthrough", categorical="passthrough")
    ss.scale_file(write("x,t\n1.50,a\n3,b\n"), "out.csv", scaler)
    assert cells("out.csv") == cells("data.csv")
    assert "Scaling" not in caplog.text


def test_the_note_counts_a_crossed_column_that_is_also_a_key(caplog):
    flags = "--by g --cross g,h --method standard:x -o s.json"
    assert run(["fit", write("g,h,x\n" + "a,u,1\nb,v,2.5\n" * 3), *flags.split()]) == 0
    assert "3 columns: 'g', 'h', 'x'" in caplog.text


def test_every_source_takes_the_same_columns():
    names = ["id", "VendorID", "zipcode", "sort.key", "label", "paid", "humid", "key_presses"]
    rows = [
        dict.fromkeys(names, 3 * n + 2)
        | {
            "day": 20240101 + n,
            "big": 2**53 + n + 1,
            "flag": n % 2,
            "late": n // 2,
            "code": n + 0.5,
        }
        for n in range(6)
    ]
    assert scaled_by_each_source(rows) == [["paid", "humid", "key_presses", "late", "code"]] * 4
    summary = ss.Preprocessor().fit(rows).summary()
    scaled = ["paid", "humid", "key_presses", "flag", "late", "code"]
    assert list(summary.query("method == 'StandardScaler'").index) == scaled
    assert list(summary.query("not is_feature").index) == ["day"]


def test_a_json_string_is_text_on_a_topic_and_in_its_dump():
    rows = [{"id": 7, "day": 20240101, "amount": "1.5", "qty": 0.5}]
    assert scaled_by_each_source(rows)[1:] == [["qty"]] * 3
    assert means(ss.fit_file("t.jsonl", columns="amount")) == {"amount": 1.5}


@pytest.mark.parametrize("kind", [pa.uint64(), pa.decimal128(38, 0), pa.int64()])
def test_large_ids_in_parquet_pass_through_without_statistics(kind):
    ids = pa.array([Decimal(5), Decimal(2**62 + 1)]).cast(kind)
    pq.write_table(pa.table({"n": ids, "x": [1.0, 3.0]}), "t.parquet", write_statistics=False)
    assert means(ss.fit_file("t.parquet")) == {"x": 2}


def test_amounts_are_numbers_and_a_compact_timestamp_is_a_date():
    write("revenue_to_date,price,at\n45000,$1.50,20310101T000000\n52000,$2,20310102T000000\n")
    prep = ss.fit_file("data.csv", ss.Preprocessor())
    assert [means(step) for step in prep.steps_] == [{"revenue_to_date": 48500, "price": 1.75}]


@pytest.mark.parametrize(("n_rows", "features"), [(49, ["n", "x"]), (50, ["x"])])
def test_fifty_row_numbers_are_no_feature(n_rows, features):
    frame = pd.DataFrame({"n": range(7, 7 + n_rows), "x": np.arange(n_rows) % 7})
    frame.to_csv("t.csv", index=False)
    frame.to_parquet("t.parquet")
    for name in ("t.csv", "t.parquet"):
        assert list(means(ss.fit_file(name))) == features
    assert list(ss.Preprocessor().fit(frame).summary().query("is_feature").index) == features


def test_a_short_part_follows_the_part_that_has_shown_the_row_numbers():
    frame = pd.DataFrame({"n": range(70), "x": np.arange(70) % 7})
    merged = ss.Preprocessor().fit(frame[60:]).merge(ss.Preprocessor().fit(frame[:60]))
    expected = ss.Preprocessor().fit(frame).transform(frame)
    pd.testing.assert_frame_equal(ss.from_dict(merged.to_dict()).transform(frame), expected)


@pytest.mark.parametrize(
    "scaler",
    [
        ss.StandardScaler(window_size=3),
        ss.StandardScaler(halflife=2),
        ss.QuantileTransformer(),
        ss.GroupedScaler(ss.RobustScaler(), by="g"),
        ss.GroupedScaler(ss.StandardScaler(window_size=2), by="g"),
    ],
    ids=repr,
)
def test_a_column_of_0_and_1_leaves_no_trace(scaler):
    write("g,a,flag,b\n" + "".join(f"{'uv'[n % 2]},{n * n},{n % 3 % 2},{-n}\n" for n in range(9)))
    ours, named = (
        ss.fit_file("data.csv", scaler),
        ss.fit_file("data.csv", scaler, exclude="flag"),
    )
    frame = pd.read_csv("data.csv").drop(columns="flag")
    loaded = ss.from_dict(ours.to_dict())
    pd.testing.assert_frame_equal(loaded.transform(frame), named.transform(frame))
    pd.testing.assert_frame_equal(loaded.summary(), named.summary())


def test_one_other_number_in_the_last_row_makes_a_quantity():
    assert means(ss.fit_file(write("n\n" + "0\n1\n" * 4000 + "4001\n"))) == {"n": 1}


def test_files_that_disagree_on_a_boolean_never_give_statistics_of_only_some_rows():
    write("x,n\n5,0\n7,1\n", "a.csv"), write("x,n\n9,5\n", "b.csv")
    assert means(ss.fit_file(["a.csv", "b.csv"])) == {"x": 7, "n": 2}
    with pytest.raises(ss.DataError, match="one part learned 'n'"):
        ss.fit_file("a.csv").merge(ss.fit_file("b.csv"))
    ss.fit_file("a.csv", output="s.json", incremental=True)
    write("x,n\n3,1\n", "c.csv")
    assert means(ss.fit_file("[ac].csv", output="s.json", incremental=True)) == {"x": 5}
    with pytest.raises(ss.DataError, match=r"b\.csv: 'n' has other numbers than 0 and 1"):
        ss.fit_file("*.csv", output="s.json", incremental=True)


def people(count):
    return [
        {"email": f"u{n}@example.org", "day": datetime.date(2031, 1, 1), "age": n % 9, "plan": "a"}
        for n in range(count)
    ]


def test_with_the_remainder_dropped_river_gets_only_features(caplog):
    model = ss.Preprocessor(remainder="drop") | linear_model.LogisticRegression()
    for row in people(60):
        model.predict_one(row)
        model.learn_one(row, row["age"] > 4)
    assert model.predict_one(people(9)[8])
    assert not model.predict_one(people(9)[0])
    warned = [one.getMessage() for one in caplog.records if one.levelname == "WARNING"]
    assert [message.split(":")[0] for message in warned] == [
        "column 'email' is no longer a feature"
    ]


@pytest.mark.parametrize("is_frozen", [False, True])
def test_a_dict_and_a_frame_drop_the_same_remainder(is_frozen):
    rows = [row | {"y": 1} for row in people(30)]
    prep = ss.Preprocessor(exclude=["y"], remainder="drop").fit(rows)
    result = (prep.freeze() if is_frozen else prep).transform(pd.DataFrame(rows))
    assert list(result) == list(prep.get_feature_names_out()) == ["age", "plan=a"]
    assert prep.transform_one(rows[3] | {"new": 5}) == result.iloc[3].to_dict()


def test_a_first_word_for_missing_never_makes_categories_of_numbers():
    prep = ss.Preprocessor()
    prep.learn_one({"x": "NA", "region": "NA"})
    prep.learn_one({"x": "NA", "region": "EU"})
    with pytest.raises(ss.DataError, match="'x' began with a text such as 'NA'"):
        prep.learn_one({"x": 3.5, "region": "EU"})
    assert prep.transform_one({"region": "NA"})["region=NA"] == 1


def test_training_takes_text_and_leaves_row_numbers_out():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"n": range(2000), "noise": random.normal(size=2000)})
    table.assign(y=table.n >= 1000).drop(index=[7, 70]).to_csv("sorted.csv", index=False)
    result = ss.train_file("sorted.csv", "y", holdout=0.2)
    assert result.left_out == {"n": "it looks like a row number"}
    assert result.accuracy < 0.6
    assert type(result.model.scaler_) is ss.StandardScaler
    table["plan"], table["store_id"] = random.choice(["a", "b"], 2000), table.n % 150
    table.assign(y=(table.plan == "a") | (table.store_id % 2 == 0)).to_csv("t.csv", index=False)
    for scaler in (None, ss.RobustScaler()):
        result = ss.train_file("t.csv", "y", holdout=0.2, scaler=scaler)
        assert result.accuracy > 0.98
        assert len(result.model.w) == 1 + 2 + 150


def test_a_topic_counts_a_first_word_for_missing_as_a_category():
    rows = [{"region": region} for region in ("NA", "NA", "EU")]
    prep = process("state", records(rows), ss.Preprocessor()).result()
    assert prep.get_feature_names_out().tolist() == ["region=EU", "region=NA"]
    with pytest.raises(ss.DataError, match=r"offset 1.*set na \(--na\)"):
        process("other", records([{"x": "NA"}, {"x": 1.5}]), ss.Preprocessor())
    prep = process("third", records([{"x": "NA"}, {"x": 1.5}]), ss.Preprocessor(na="NA")).result()
    assert means(prep.steps_[0]) == {"x": 1.5}
