"""Chains of steps: in memory, row by row, in a model and as commands."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from river import linear_model
from sklearn.linear_model import Ridge

import streamscale as ss
from tests.cli.conftest import command
from tests.files.support import in_a_folder_with_notes, small_blocks
from tests.kinds import assert_same

__all__ = ["command", "in_a_folder_with_notes", "small_blocks"]


def rides(size=600, seed=0):
    random = np.random.default_rng(seed)
    times = pd.Timestamp("2030-01-01") + pd.to_timedelta(np.arange(size) * 7, unit="h")
    frame = pd.DataFrame(
        {
            "ts": times.strftime("%Y-%m-%d %H:%M"),
            "temp": random.normal(15, 8, size).round(3),
            "open": random.integers(2, size=size),
            "fare": random.lognormal(size=size).round(3),
        }
    )
    score = (times.hour == 8) * frame["open"] + abs(frame["temp"] - 15) / 10
    return frame.assign(count=np.expm1(score + random.random(size)).round(3))


def by_hand(learned, rows):
    """What pandas and NumPy make of the rows, one step after another."""

    def steps(frame):
        times, (low, high) = pd.to_datetime(frame["ts"]).dt, learned["fare"].quantile([0.01, 0.99])
        edges = learned["temp"].quantile([0.25, 0.5, 0.75])
        columns = {
            "ts.month": times.month,
            "ts.weekday": times.day_of_week,
            "ts.hour": times.hour,
            "ts.seconds": (pd.to_datetime(frame["ts"]) - pd.Timestamp(0)).dt.total_seconds(),
            "temp": np.searchsorted(edges, frame["temp"], "right"),
            "open": frame["open"],
            "fare": np.log1p(frame["fare"].clip(low, high)),
            "ts.hour*open": times.hour.astype(str) + "*" + frame["open"].astype(str),
        }
        return pd.DataFrame(columns)

    known, new, features = steps(learned), steps(rows), {}
    for name in known:
        if name in ("ts.seconds", "fare"):
            features[name] = (new[name] - known[name].mean()) / known[name].std(ddof=0)
        else:
            features |= {f"{name}={x}": 1.0 * (new[name] == x) for x in sorted(set(known[name]))}
    return pd.DataFrame(features)


def made():
    return [ss.DatetimeEncoder(columns=["ts"]), ss.KBinsDiscretizer(n_bins=4, columns=["temp"])]


CROSS = ss.Cross(columns=["ts.hour", "open"])
TAMED = [ss.Clipper(), ss.LogTransformer(), ss.StandardScaler()]
WAYS = {
    "chain": ss.Chain(
        [*made(), CROSS, ss.Clipper(columns=["fare"]), ss.LogTransformer(), ss.Preprocessor()]
    ),
    "nested": ss.Chain(
        [ss.Chain([*made(), CROSS]), ss.Preprocessor([ss.Chain(TAMED, columns=["fare"])])]
    ),
    "steps": ss.Preprocessor([CROSS, ss.Chain(TAMED, columns=["fare"]), *made()]),
}
FLAGS = "--method date --method bins:temp --n-bins 4 --method clip+log+standard:fare"
FLAGS += " --cross ts.hour,open"
each_way = pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
X, PROBE = rides().drop(columns="count"), rides(40, seed=1).drop(columns="count")


@each_way
def test_a_fitted_chain_equals_its_steps_fitted_in_turn(way):
    expected, rows = by_hand(X, PROBE), PROBE.to_dict("records")
    X[:250].to_csv("a.csv", index=False)
    X[250:].to_parquet("b.parquet")
    for chain in way.clone().fit(X), ss.fit_file(["a.csv", "b.parquet"], way, output="chain.json"):
        assert_same(chain.transform(PROBE), expected)
        assert_same(pd.DataFrame(chain.transform(rows)), expected)
        assert_same(pd.DataFrame(map(chain.transform_one, rows)), expected)
        assert chain.get_feature_names_out().tolist() == list(expected)
    assert_same(ss.load("chain.json").transform(PROBE), expected)


@each_way
def test_a_model_on_raw_rows_equals_ridge_on_the_features(way):
    y, rows = rides()["count"], PROBE.to_dict("records")
    model = ss.ScaledRegressor(way).fit(X, y)
    expected = Ridge().fit(by_hand(X, X), y).predict(by_hand(X, PROBE))
    assert_allclose(model.predict(PROBE), expected, atol=1e-6)
    assert list(map(model.predict_one, rows)) == model.predict(PROBE).tolist()
    with pytest.raises(ss.DataError, match="'open'"):
        model.predict(PROBE.drop(columns="open"))


def test_one_command_trains_on_raw_rows_and_learns_none_that_is_held_out(command):
    (frame := rides()).to_csv("rides.csv", index=False)
    line = f"train rides.csv --target count --log-target --holdout-last 0.25 {FLAGS} -o m.json"
    result = json.loads(command(f"{line} --json").out)
    learned, held = frame[:450], frame[450:]
    ridge = Ridge().fit(by_hand(learned, learned), np.log1p(learned["count"]))
    expected = np.expm1(ridge.predict(by_hand(learned, held)))
    assert result["rmse"] == pytest.approx(np.sqrt(np.mean((expected - held["count"]) ** 2)), 1e-6)
    command("predict m.json rides.csv -o out.csv")
    assert_allclose(pd.read_csv("out.csv")["prediction"][450:], expected, atol=1e-6)
    shown = command("show m.json").out
    assert "Clipper + LogTransformer + StandardScaler" in shown
    assert "Cross + OneHotEncoder" in shown
    assert command("drift m.json rides.csv").out.count("fare") == 1


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_scale_writes_what_the_chain_makes(command, suffix):
    X.to_csv("in.csv", index=False)
    X.to_json("in.jsonl", orient="records", lines=True)
    command(f"scale in.{suffix.replace('parquet', 'csv')} {FLAGS} --method onehot -o out.{suffix}")
    read = {"csv": pd.read_csv, "parquet": pd.read_parquet}.get(suffix)
    path = Path(f"out.{suffix}")
    result = read(path) if read else pd.DataFrame(map(json.loads, path.read_text().splitlines()))
    assert_same(result, by_hand(X, X))


def test_a_method_without_columns_takes_all_of_its_kind(command):
    X.assign(town=["Graz", "Linz"] * 300).to_csv("in.csv", index=False)
    command("scale in.csv --method log+minmax --method bins:temp --cross temp,town -o out.csv")
    result, logs = pd.read_csv("out.csv"), np.log1p(X["fare"])
    assert_allclose(result["fare"], (logs - logs.min()) / (logs.max() - logs.min()), atol=1e-15)
    assert result[["ts", "open"]].equals(X[["ts", "open"]])
    assert (result["temp*town"] == result["temp"].astype(str) + "*" + result["town"]).all()
    command("scale in.csv --method bins --n-bins 2 --cross fare,town -o out.csv")
    assert set(pd.read_csv("out.csv")["fare*town"]) == {"0*Graz", "0*Linz", "1*Graz", "1*Linz"}


def test_a_chain_learns_row_by_row_once_its_earlier_steps_are_frozen():
    bins = ss.KBinsDiscretizer(n_bins=4, columns=["temp"]).fit(X).freeze()
    clipper = ss.Clipper(columns=["fare"]).fit(X).freeze()
    chain = ss.Chain([made()[0], bins, CROSS, clipper, ss.LogTransformer(), ss.Preprocessor()])
    pipeline = chain | linear_model.LinearRegression()
    for row, y in zip(X.to_dict("records"), rides()["count"], strict=True):
        pipeline.predict_one(row)
        pipeline.learn_one(row, y)
    assert_same(chain.transform(PROBE), by_hand(X, PROBE))


def test_steps_on_different_columns_need_only_one_pass():
    chain = ss.Chain([ss.Clipper(columns=["fare"]), ss.MinMaxScaler(columns=["temp"])])
    whole = chain.clone().fit_transform(X)
    assert_same(chain.partial_fit(X[:99]).partial_fit(X[99:]).transform(X), whole)


def test_a_cross_that_hardly_repeats_is_still_a_feature():
    frame = pd.DataFrame({"a": np.arange(48) % 7, "b": np.arange(48) % 8})
    names = ss.Chain([ss.Cross(columns=["a", "b"]), ss.Preprocessor()]).fit_transform(frame).columns
    assert sum(name.startswith("a*b=") for name in names) == 48


def test_a_part_of_a_date_that_no_step_makes_gets_a_hint():
    with pytest.raises(ss.DataError, match=r"'ts.hour' is made by --method date:ts \(a Datetime"):
        ss.Preprocessor([CROSS]).partial_fit(X)
    with pytest.raises(ss.DataError, match=r"its columns are 'temp', 'open', 'fare'$"):
        ss.Preprocessor([CROSS]).partial_fit(X.drop(columns="ts"))


def test_a_refused_chunk_leaves_no_column_behind():
    frame = pd.DataFrame({"town": ["Graz", "Linz"] * 2, "x": [1.0, 2, 3, 5]})
    chain = ss.Chain([ss.LogTransformer(), ss.GroupedScaler(by="town")]).partial_fit(frame)
    with pytest.raises(ss.DataError, match="infinity"):
        chain.partial_fit(frame.assign(new=[1, 2, 3, np.inf]))
    assert [step.columns for step in chain.steps_] == [["x"], ["x"]]


def test_an_earlier_step_cannot_change_under_what_a_later_one_has_learned():
    chain = ss.Chain([ss.KBinsDiscretizer(), ss.OneHotEncoder()], columns=["temp"]).fit(X)
    chain.steps[0].n_bins = 3
    with pytest.raises(ss.SettingsError, match="start afresh"):
        chain.transform(X)


def test_a_model_refuses_categories_that_nothing_encodes():
    with pytest.raises(ss.DataError, match=r"'ts.month' holds categories.*Preprocessor\(\)"):
        ss.ScaledRegressor(made()[0]).fit(X, X["temp"])


def test_batches_have_the_features_and_the_codes_of_a_chain():
    chain = ss.Chain([*made(), ss.Preprocessor(categorical=ss.OrdinalEncoder())]).fit(X)
    batches = ss.Batches(X, chain, batch_size=600, shuffle=False)
    (batch,), expected = batches, chain.transform(X)
    assert batches.code_names == ["ts.month", "ts.weekday", "ts.hour", "temp"]
    assert_allclose(batch.numbers, expected[batches.number_names], rtol=1e-6)
    assert (batch.codes == expected[batches.code_names].to_numpy()).all()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--cross open,tmep", "'tmep'"),
        ("--method date --cross ts.huor,open", "'ts.huor'"),
        ("--cross ts.hour,open", "--method date:ts"),
        ("--cross open,temp", "--method bins:temp"),
        ("--method bins:fare --cross fare,temp", "--method bins:temp"),
        ("--method hash:temp --n-features 9", "--method bins:temp"),
        ("--cross open", "at least two columns"),
        ("--method date:temp", "is no date"),
        ("--method log:ts", "is not a number"),
        ("--method log+onehot:fare", "put bins between them"),
        ("--method hash:open", "lower n_features (--n-features)"),
        ("--method log:fare --method bins+onehot:fare", "more than one method"),
        ("--method bins --incremental --save s.json", "must be read"),
    ],
)
def test_bad_input_is_refused_before_a_broken_line_far_down(command, small_blocks, flags, message):
    text = pd.concat([X] * 9).to_csv(index=False)
    Path("in.csv").write_text(text + "a,b,c,d,e,f\n")
    flags += " --method onehot" * ("incremental" in flags)
    is_usage = any(word in message for word in ("two columns", "between", "one method", "be read"))
    assert message in command(f"scale in.csv {flags} -o out.csv", 1 + is_usage).err
    assert not Path("out.csv").exists()


def test_the_advice_on_dates_and_hashes_leads_to_a_result(command):
    rides().assign(ts=pd.to_datetime(X["ts"]).dt.strftime("%d/%m/%Y")).to_csv("in.csv", index=False)
    line = "train in.csv --target count --task regression"
    assert "--method date:ts" in command(line).err
    assert "--date-format '%d/%m/%Y' or" in command(f"{line} --method date:ts", 1).err
    command(f"{line} --method date:ts --date-format '%d/%m/%Y' -o m.json")
    assert "ts.weekday=6" in ss.load("m.json").layer_.feature_names_in_
    Path("times.csv").write_text("at,x,y\n17:30,1.5,a\n08:00,NA,b\n")
    command("scale times.csv --method date:at --date-format %H:%M --date-parts hour -o out.csv")
    assert pd.read_csv("out.csv")["at.hour"].tolist() == [17, 8]
    assert "--method bins:x" in command("scale times.csv --cross x,y", 1).err
    command("scale in.csv --method hash:open --n-features 8 -o out.csv")
    assert (pd.read_csv("out.csv").filter(like="#").sum(axis=1) == 1).all()


def test_a_first_step_before_a_preprocessor_takes_the_columns_of_its_kind():
    frame = X[["temp", "fare"]].assign(town=["Graz", "Linz"] * 300, store_id=[3, 4, 5] * 200)
    frame.to_csv("in.csv", index=False)
    logs = np.sign(X[["temp", "fare"]]) * np.log1p(X[["temp", "fare"]].abs())
    texts = pd.get_dummies(frame[["town", "store_id"]].astype(str), prefix_sep="=", dtype=float)
    expected = ((logs - logs.mean()) / logs.std(ddof=0)).join(texts)
    for chain in (
        ss.Chain([ss.LogTransformer(), ss.Preprocessor()]),
        ss.Preprocessor(numeric=ss.Chain([ss.LogTransformer(), ss.StandardScaler()])),
    ):
        assert_same(ss.fit_file("in.csv", chain).transform(frame), expected)
        chain.partial_fit(frame[:9])
        for row in frame[9:].to_dict("records"):
            chain.learn_one(row)
        assert_same(pd.DataFrame(map(chain.transform_one, frame.to_dict("records"))), expected)
    hashed = ss.Chain([ss.FeatureHasher(), ss.Preprocessor()]).fit(frame)
    assert hashed.transform(frame).shape == (600, 2 + 2**18)
    assert len(hashed.transform_one(frame.to_dict("records")[0])) == 4


def test_of_the_parts_of_a_date_each_step_takes_those_of_its_kind():
    parts = made()[0].transform(X[["ts"]])
    logs = ss.Chain([made()[0], ss.LogTransformer()]).transform(X[["ts"]])
    assert_same(logs, parts.assign(**{"ts.seconds": np.log1p(parts["ts.seconds"])}))
    encoded = ss.Chain([made()[0], ss.OneHotEncoder()]).fit_transform(X[["ts"]])
    assert [name for name in encoded if "=" not in name] == ["ts.seconds"]
    with pytest.raises(ss.SettingsError, match="makes only categories"):
        ss.Chain([ss.KBinsDiscretizer(), ss.StandardScaler()]).validate()
    with pytest.raises(ss.NotFittedError):
        ss.Chain([ss.DatetimeEncoder(), ss.LogTransformer()]).transform(X)


def test_the_fitted_steps_keep_na_and_a_search_reaches_their_settings():
    chain = ss.Chain([ss.Clipper(), ss.StandardScaler()], na=-999)
    chain.set_params(steps__0__quantile_range=(0, 50)).fit([[1], [2], [3], [-999]])
    assert_allclose(chain.steps_[0].transform([[3], [-999]]), [[2], [np.nan]])
    with pytest.raises(ss.SettingsError, match="steps__0__n_bins"):
        chain.set_params(steps__clipper__impute=True)


@pytest.mark.slow
def test_the_reports_show_a_chain(command):
    rides().to_csv("in.csv", index=False)
    command(f"fit in.csv --exclude count {FLAGS} -o s.json --report fit.html")
    command("drift s.json in.csv --report drift.html")
    command(f"train in.csv --target count --log-target --holdout 0.2 {FLAGS} --report train.html")
    assert "Clipper + LogTransformer + StandardScaler" in Path("fit.html").read_text()
    assert "ts.hour*open=8*1" in Path("train.html").read_text()
    assert "fare" in Path("drift.html").read_text()
