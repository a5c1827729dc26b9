"""`train`, `evaluate` and `predict` for each task, against scikit-learn on the whole file."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import streamscale as ss

FEATURES = ["age", "spend"]
TARGETS = {"binary": "status", "multiclass": "plan", "regression": "price"}


def customers(path, n_rows=600, seed=0):
    random = np.random.default_rng(seed)
    a, b, noise = random.normal(size=(3, n_rows))
    frame = pd.DataFrame(
        {
            "age": 40 + 9 * a,
            "spend": 3e4 + 5e3 * b,
            "status": np.where(a + noise > 1.5, "churned", "retained"),
            "plan": np.array(["free", "pro", "basic"])[np.digitize(b + noise / 2, [-0.5, 0.5])],
            "price": 5e6 + 2e5 * (a - b + noise / 4),
            "share": random.integers(0, 4, n_rows),
        }
    )
    frame.to_csv(path, index=False)
    return frame


@pytest.fixture
def old():
    return customers("old.csv")


@pytest.fixture
def new():
    return customers("new.csv", seed=1)


@pytest.fixture
def train(command, old):
    def call(task, flags="", status=0):
        line = f"train old.csv --columns age,spend --task {task} --target {TARGETS[task]}"
        return command(f"{line} -o m.json {flags}", status)

    return call


def test_the_metrics_of_two_labels_use_the_saved_positive_label_and_threshold(train, command, new):
    trained = json.loads(
        train("binary", "--positive churned --threshold 0.3 --test new.csv --json").out
    )
    result = json.loads(command("evaluate m.json new.csv --json").out)
    y, p = new["status"] == "churned", ss.load("m.json").predict_proba(new[FEATURES])[:, 0]
    expected = {
        "accuracy": metrics.accuracy_score(y, p > 0.3),
        "baseline_accuracy": 1 - y.mean(),
        "log_loss": metrics.log_loss(y, p),
        "baseline_log_loss": metrics.log_loss(y, np.full(len(y), y.mean())),
        "auc": metrics.roc_auc_score(y, p),
        "average_precision": metrics.average_precision_score(y, p),
        "precision": metrics.precision_score(y, p > 0.3),
        "recall": metrics.recall_score(y, p > 0.3),
    }
    for found in (trained, result):
        assert {key: found[key] for key in expected} == pytest.approx(expected, rel=1e-12)
    said = command("predict m.json new.csv")
    written = pd.read_csv(io.StringIO(said.out))
    assert_allclose(written["probability"], p, rtol=1e-12)
    assert ((written["prediction"] == "churned") == (p > 0.3)).all()
    assert "of 'churned'; that label is predicted where it exceeds 0.3" in said.err
    assert "The positive label is 'churned'" in command("evaluate m.json new.csv").out
    assert "the first is positive above 0.3" in command("show m.json").out


def test_the_metrics_and_predictions_of_several_labels(train, command, new):
    train("multiclass")
    model, result = ss.load("m.json"), ss.evaluate_file("m.json", "new.csv")
    labels, p = model.predict(new[FEATURES]), model.predict_proba(new[FEATURES])
    assert result.classes == ["basic", "free", "pro"]
    assert result.confusion == metrics.confusion_matrix(new["plan"], labels).tolist()
    assert result.log_loss == pytest.approx(metrics.log_loss(new["plan"], p), rel=1e-12)
    assert (
        result.accuracy > 0.7 > result.baseline_accuracy == new["plan"].value_counts().max() / 600
    )
    written = pd.read_csv(io.StringIO(command("predict m.json new.csv").out))
    assert written["prediction"].tolist() == labels.tolist()
    assert_allclose(written["probability"], p.max(axis=1), rtol=1e-12)
    weights = json.loads(command("show m.json --json").out)["weights"]
    assert [row["weight"] for row in weights] == model.w.ravel().tolist()


def test_the_metrics_and_predictions_of_a_number(train, command, old, new):
    train("regression")
    y, predicted = new["price"], ss.load("m.json").predict(new[FEATURES])
    assert json.loads(command("evaluate m.json new.csv --json").out) == pytest.approx(
        {
            "test_rows": 600,
            "rmse": metrics.mean_squared_error(y, predicted) ** 0.5,
            "baseline_rmse": np.sqrt(((y - old["price"].mean()) ** 2).mean()),
            "mae": metrics.mean_absolute_error(y, predicted),
            "baseline_mae": (y - old["price"].mean()).abs().mean(),
            "r2": metrics.r2_score(y, predicted),
        },
        rel=1e-12,
    )
    written = pd.read_csv(io.StringIO(command("predict m.json new.csv").out))
    assert list(written) == [*new, "prediction"]
    assert_allclose(written["prediction"], predicted, rtol=1e-12)
    assert "weight_per_unit" in command("show m.json").out


@pytest.mark.parametrize("task", TARGETS)
def test_train_prints_a_few_losses_and_each_metric_beside_its_baseline(task, train):
    losses, results = train(task, "--holdout 0.2 --epochs 60").out.split("\n\n")[:2]
    assert [line.split()[0] for line in losses.splitlines()] == ["epoch", "1", "3", "8", "22", "60"]
    assert "rows; always answering " in results


def test_an_accuracy_that_a_constant_answer_matches_is_called_so(train):
    assert (
        "no better than always answering 'retained'"
        in train("binary", "--threshold 0.001 --holdout 0.3").out
    )


def test_what_train_file_returns_has_a_short_repr(old):
    training = ss.train_file("old.csv", "status", columns=FEATURES, holdout=0.2)
    assert f"accuracy={training.accuracy:.4g}, baseline_accuracy=" in repr(training)
    assert len(repr(training)) < 160


@pytest.mark.parametrize(
    ("task", "flags", "theirs"),
    [
        (
            "binary",
            "--class-weight balanced",
            LogisticRegression(class_weight="balanced"),
        ),
        ("multiclass", "--class-weight balanced", LogisticRegression(class_weight="balanced")),
        ("multiclass", "--weight share", LogisticRegression()),
        ("regression", "--weight share", Ridge()),
    ],
)
def test_weights_give_scikit_learns_model(task, flags, theirs, train, old):
    y = old[TARGETS[task]]
    weights = None
    if "--weight" in flags:  # They depend on the target, so ignoring them gives another model.
        weights = old["share"] * np.where(y > y.sort_values().iloc[200], 5, 1)
        old.assign(share=weights).to_csv("old.csv", index=False)
    train(task, flags)
    X = StandardScaler().fit_transform(old[FEATURES], sample_weight=weights)
    ours, theirs = ss.load("m.json"), theirs.set_params(tol=1e-10).fit(X, y, weights)
    if task == "regression":
        assert_allclose(ours.predict(old), theirs.predict(X), atol=1e-6 * y.std())
    else:
        assert_allclose(ours.predict_proba(old), theirs.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize(
    ("shift", "n_new", "flags"),
    [
        (1e5, 600, ""),
        (1e8, 2400, ""),
        (1e7, 20, ""),
        (1e6, 20, "--epochs 300 --optimizer sgd --learning-rate 0.002"),
        (1e6, 2400, "--weight share"),
    ],
)
def test_an_updated_regression_moves_by_the_new_rows_share(
    shift, n_new, flags, train, command, old
):
    old.assign(share=1000).to_csv("old.csv", index=False)
    new = customers("new.csv", n_new, seed=1)
    new.assign(price=new["price"] + shift, share=1000).to_csv("new.csv", index=False)
    train("regression", flags)
    before = ss.load("m.json")
    command(f"train new.csv --update m.json {flags} -o m.json")
    after = ss.load("m.json")
    assert after.scaler_.to_dict() == before.scaler_.to_dict()
    assert after.b - before.b == pytest.approx(shift * n_new / (600 + n_new), rel=0.1)


@pytest.mark.parametrize("task", ["binary", "multiclass"])
@pytest.mark.parametrize(
    ("n_new", "flags"), [(10, ""), (600, ""), (600, "--epochs 60"), (3000, "--weight share")]
)
def test_an_update_brings_a_classifier_nearer_to_one_trained_on_all_rows(
    task, n_new, flags, train, command, old
):
    old.assign(share=1000).to_csv("old.csv", index=False)
    new = customers("new.csv", n_new, seed=1).assign(share=1000)
    new = new.assign(age=new["age"] - 5, spend=new["spend"] + 3e3)
    new.to_csv("new.csv", index=False)
    train(task, flags)
    both, before = pd.concat([old, new]), ss.load("m.json")
    command(f"train new.csv --update m.json {flags} -o m.json")
    exact = make_pipeline(StandardScaler(), LogisticRegression()).fit(
        both[FEATURES], both[TARGETS[task]]
    )
    errors = [
        np.abs(one.predict_proba(both) - exact.predict_proba(both[FEATURES])).mean()
        for one in (before, ss.load("m.json"))
    ]
    # Ten rows should hardly move it, though by themselves they would give quite another model.
    assert errors[1] < (0.01 if n_new == 10 else errors[0] / 2)


def test_a_new_label_needs_old_ones_beside_it_and_stays_as_rare_as_it_is(train, command, old, new):
    train("multiclass")
    new[:5].assign(plan="trial").to_csv("new.csv", index=False)
    assert "add some of the earlier rows" in command("train new.csv --update m.json", 1).err
    old[:15].to_csv("some.csv", index=False)
    command("train new.csv some.csv --update m.json -o m.json")
    assert ss.load("m.json").predict_proba(old)[:, -1].mean() == pytest.approx(5 / 620, rel=0.5)


def test_an_update_takes_new_settings_for_the_layer_and_refuses_another_target(train, command):
    train("regression")
    line = "train old.csv --update m.json --learning-rate 0.1 --epochs 1 -o m.json"
    assert "predicts 'price', and would blend" in command(f"{line} --target share", 2).err
    command(line)
    assert ss.load("m.json").layer_.learning_rate == 0.1


@pytest.mark.parametrize("flags", ["--weight share", "--class-weight balanced"])
def test_an_update_weighs_its_rows_as_the_first_training_did(flags, train, command, new):
    train("binary", flags)
    command(f"train new.csv --update m.json {flags} -o told.json")
    assert f"Training with {flags}" in command("train new.csv --update m.json -o m.json").err
    assert ss.load("m.json").to_dict() == ss.load("told.json").to_dict()


def test_an_update_does_not_depend_on_the_order_of_the_columns(train, new):
    train("binary")
    expected = ss.train_file("new.csv", update="m.json").model
    new.iloc[:, ::-1].to_csv("new.csv", index=False)
    assert_allclose(ss.train_file("new.csv", update="m.json").model.w, expected.w, rtol=1e-9)


def test_train_gives_every_category_a_weight(command, old):
    old.assign(shop=np.arange(600) % 150).to_csv("old.csv", index=False)
    command("train old.csv --target status --columns shop --method onehot:shop -o m.json")
    assert len(ss.load("m.json").w) == 150


def test_the_target_of_a_row_of_weight_0_does_not_matter(train, command, old):
    old.loc[old["share"] == 0, "status"] = np.resize(["", "third"], (old["share"] == 0).sum())
    old.to_csv("old.csv", index=False)
    trained = json.loads(train("binary", "--weight share --json").out)
    assert trained["train_rows"] == (old["share"] > 0).sum()
    old.assign(share=1 * (old["status"] == "churned")).to_csv("old.csv", index=False)
    assert "has only the label 'churned'" in train("binary", "--weight share", 1).err


def test_a_target_with_a_unit_is_not_silently_taken_for_classes(command, old):
    old.assign(rate=(old["age"].round() / 4).map("{}%".format)).to_csv("old.csv", index=False)
    line, advice = (
        "train old.csv --target rate --epochs 1",
        "without its unit, and pass --task regr",
    )
    assert advice in command(line, 1).err
    assert advice in command(f"{line} --task multiclass", 1).err


def test_an_update_learns_a_new_label_and_leaves_the_given_model_alone(train, new):
    train("multiclass")
    new.loc[new["age"] > 50, "plan"] = "senior"
    new.to_csv("new.csv", index=False)
    model = ss.load("m.json")
    updated = ss.train_file("new.csv", update=model).model
    assert updated.predict([{"age": 80, "spend": 3e4}]).tolist() == ["senior"]
    assert model.to_dict() == ss.load("m.json").to_dict()


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_a_label_that_only_the_test_data_has_is_wrong(task, train, command, new):
    new.loc[:29, TARGETS[task]] = "paused"
    new.to_csv("new.csv", index=False)
    for said in train(task, "--test new.csv --json"), command("evaluate m.json new.csv --json"):
        assert "never learned 'paused', so 30 test rows are counted as wrong" in said.err
        expected = (ss.load("m.json").predict(new[FEATURES]) == new[TARGETS[task]]).mean()
        assert json.loads(said.out)["accuracy"] == expected


@pytest.mark.parametrize(
    ("cells", "flags", "status", "words"),
    [
        ({}, "--target plan", 1, "is a third label, after 'free', 'pro'; pass --task multiclass"),
        ({}, "--target price", 1, "row 3), column 'price'"),
        ({}, "--target price", 1, "pass --task regression to predict a number"),
        ({}, "--target price --task multiclass", 1, "if it is an id, choose another target"),
        ({"plan": "Pro"}, "--target plan --task multiclass", 1, "'pro' and 'Pro' differ only in"),
        ({}, "--target plan --task regression", 1, "or train on labels with --task multiclass"),
        ({"price": "ask"}, "--target price --task regression", 1, "(row 8), column 'price': 'ask'"),
        ({"price": "inf"}, "--target price --task regression", 1, "the target is infinite"),
        ({"price": ""}, "--target price --task regression", 1, "missing; pass --skip-bad-rows"),
        (
            {"share": "-2"},
            "--target status --weight share",
            1,
            "(row 8), column 'share': the weight -2 is negative",
        ),
        ({}, "--target status --weight status", 2, "both the target and the weight"),
        ({}, "--target status --positive gone", 2, "'gone' is not one of the labels"),
        ({}, "--target status --threshold 1.5", 2, "between 0 and 1"),
        ({}, "--target plan --task multiclass --positive pro", 2, "for two labels"),
        ({}, "--target price --task regression --threshold 0.2", 2, "for two labels"),
        ({}, "--target price --task regression --class-weight balanced", 2, "--weight"),
        (
            {},
            "--target price --task regression --epochs 3 --optimizer sgd --learning-rate 2",
            1,
            "diverged",
        ),
        ({}, "--target status --epochs 3 --optimizer sgd --learning-rate 1000", 1, "diverged"),
        ({}, "", 2, "give the column to predict with --target"),
        ({}, "--update m.json --ddof 1", 2, "--update keeps the model's columns"),
    ],
)
def test_bad_input_names_its_remedy_and_saves_nothing(cells, flags, status, words, command, old):
    old = old.astype(str)
    old.loc[7, list(cells)] = list(cells.values())
    old.to_csv("old.csv", index=False)
    assert words in command(f"train old.csv --columns age,spend {flags} -o m.json", status).err
    assert not Path("m.json").exists()


def test_skipping_bad_targets_and_weights_equals_leaving_out_their_rows(train, old):
    old.drop([7, 9]).to_csv("old.csv", index=False)
    train("regression", "--weight share")
    expected, old = ss.load("m.json").w, old.astype(str)
    old.loc[7, "price"], old.loc[9, "share"] = "ask", "-1"
    old.to_csv("old.csv", index=False)
    train("regression", "--weight share --skip-bad-rows")
    assert_allclose(ss.load("m.json").w, expected, rtol=1e-12)


def test_evaluate_says_what_it_lacks(train, command, old):
    train("binary")
    ss.ScaledClassifier().fit(old[FEATURES], old["status"], epochs=1).save("python.json")
    ss.StandardScaler().fit(old[FEATURES]).save("scaler.json")
    old.drop(columns="status").to_csv("unlabelled.csv", index=False)
    old[:0].to_csv("empty.csv", index=False)
    assert "give that column with --target" in command("evaluate python.json old.csv", 2).err
    assert "Accuracy: " in command("evaluate python.json old.csv --target status").out
    assert "not a model" in command("evaluate scaler.json old.csv", 1).err
    assert "has no column 'status'" in command("evaluate m.json unlabelled.csv", 1).err
    assert "no rows to evaluate on" in command("evaluate m.json empty.csv", 1).err
    assert "check --target" in command("evaluate m.json old.csv --target plan", 1).err


@pytest.mark.parametrize(
    "line",
    [
        "evaluate m.json new.csv",
        "predict m.json new.csv",
        "transform m.json new.csv",
        "train new.csv --update m.json --epochs 1",
        "train old.csv --target status --method onehot --epochs 1 --test new.csv",
    ],
)
def test_a_category_in_a_new_spelling_gets_one_note(line, command, old, new, small_blocks):
    command("train old.csv --target status --method onehot --epochs 1 -o m.json")
    assert "never learned" not in command(line).err
    new.loc[300:, "plan"] = "PRO"
    new.to_csv("new.csv", index=False)
    (note,) = [line for line in command(line).err.splitlines() if "never learned" in line]
    assert "new.csv, line 302 (row 301), column 'plan': 'PRO' was never learned" in note


@pytest.mark.parametrize("flags", ["", "--method onehot"])
def test_scoring_a_few_rows_at_a_time_changes_no_result(flags, command, old, monkeypatch):
    command(f"train old.csv --target plan --task multiclass --epochs 3 {flags} -o m.json")
    whole, predicted = ss.evaluate_file("m.json", "old.csv"), command("predict m.json old.csv").out
    monkeypatch.setattr("streamscale.models.predictions._MOST_SCORES", 3 * 70)
    assert command("predict m.json old.csv").out == predicted
    assert ss.evaluate_file("m.json", "old.csv").confusion == whole.confusion
