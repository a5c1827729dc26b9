"""Training on a log, with no broker."""

import json

import pandas as pd
import pytest

import streamscale as ss
from tests.kafka.support import (
    NAMES,
    each_batch_size,
    labelled,
    process,
    records,
)
from tests.models.reference import assert_same_weights, for_every_model


@each_batch_size
def test_training_gives_the_weights_of_the_good_rows_in_order(state, batch_size):
    rows, X, y = labelled(400)
    bad = [rows[0] | {"label": label} for label in (None, "maybe", 1, [1])] + [{"a": 1}]
    log, problems = records([*rows[:200], *bad, *rows[200:]], partitions=3), []
    options = {"target": "label", "on_bad_record": lambda _, problem: problems.append(problem)}
    for stop in (150, None):
        processor = process(
            state, log[:stop], ss.ScaledClassifier(), batch_size=batch_size, **options
        )
    expected = ss.ScaledClassifier().partial_fit(pd.DataFrame(X, columns=NAMES), y)
    assert processor.result().w.tolist() == expected.w.tolist()
    assert ["'label'" in problem for problem in problems] == [True] * 5


def test_a_trainer_that_stops_resumes_every_partition_where_it_was(state):
    rows, X, y = labelled(100)
    log = records([*rows[:50], b"?", *rows[50:]], partitions=3)
    with pytest.raises(ss.DataError, match="partition 2, offset 16"):
        process(state, log, ss.ScaledClassifier(), target="label")
    model = process(state, log, ss.ScaledClassifier(), target="label", skip_bad_records=True)
    expected = ss.ScaledClassifier().partial_fit(pd.DataFrame(X, columns=NAMES), y)
    assert model.result().w.tolist() == expected.w.tolist()


@pytest.mark.parametrize(
    "labels", [(0, 1), (False, True), (0.5, 2.5), ("2024-01-01", "2025-01-01")]
)
def test_labels_keep_their_type_and_the_first_records_need_no_feature(state, labels):
    rows = [{"y": labels[0]}] + [{"a": i % 2, "y": labels[i % 2]} for i in range(200)]
    model = process(state, records(rows), ss.ScaledClassifier(), target="y", batch_size=64).result()
    assert repr(model.predict([{"a": 0}, {"a": 1}]).tolist()) == repr(list(labels))


def test_training_goes_on_from_a_saved_model_with_its_features(state):
    rows, X, y = labelled(200)
    frame = pd.DataFrame(X, columns=NAMES)
    start = ss.ScaledClassifier().partial_fit(frame[:100], y[:100])
    log = records([row | {"extra": 1} for row in rows[100:]])
    for stop in (50, None):
        model = process(state, log[:stop], start, target="label").result()
    assert model.w.tolist() == ss.ScaledClassifier().partial_fit(frame, y).w.tolist()


def test_a_checkpoint_refuses_another_starting_model(state):
    rows, X, y = labelled(60)
    frame = pd.DataFrame(X, columns=NAMES)
    first, retrained = (ss.ScaledClassifier().partial_fit(frame[:n], y[:n]) for n in (20, 40))
    process(state, records(rows), first, target="label")
    process(state, [], ss.from_dict(first.to_dict()), target="label")
    with pytest.raises(ss.SettingsError, match="a different --model to start from"):
        process(state, [], retrained, target="label")


@for_every_model
def test_every_scaled_model_trains_through_a_restart_and_is_served(state, tmp_path, kind):
    X, y = kind.problem()
    frame, sent = pd.DataFrame(X, columns=NAMES), []
    model = kind.make().partial_fit(frame, y)
    if hasattr(model, "scaler_"):
        log = records(frame.assign(y=y).to_dict("records"))
        for stop in (50, None):
            processor = process(state, log[:stop], kind.make(), target="y", batch_size=16)
        assert_same_weights(processor.result(), model)
    log = records(frame.to_dict("records"))
    process(
        tmp_path / "served", log, model, publish=lambda _, value: sent.append(json.loads(value))
    )
    assert [row["prediction"] for row in sent] == model.predict(frame).tolist()
    assert ("probability" in sent[0]) == hasattr(model, "classes_")


@pytest.mark.parametrize(
    ("other", "difference"),
    [
        (ss.ScaledClassifier(layer=ss.SoftmaxRegression()), "task='binary'"),
        (ss.ScaledRegressor(), "task='binary'"),
        (ss.ScaledClassifier(positive="no"), "positive=None"),
        (ss.ScaledClassifier(threshold=0.1), "threshold=0.5"),
    ],
)
def test_a_checkpoint_refuses_another_task_or_decision(state, other, difference):
    process(state, records(labelled(20)[0]), ss.ScaledClassifier(), target="label")
    with pytest.raises(ss.SettingsError, match=f"was made with {difference}"):
        process(state, [], other, target="label")


def test_a_positive_label_that_is_none_stops_the_training(state):
    with pytest.raises(ss.SettingsError, match="'Yes' is not one of the labels"):
        process(
            state, records(labelled(20)[0]), ss.ScaledClassifier(positive="Yes"), target="label"
        )


@each_batch_size
def test_a_target_that_is_no_number_is_a_bad_record(state, batch_size):
    rows, problems = [{"a": 1, "y": y} for y in (1, "two", None, [1], 1e200, "2.5", 3, 4)], []
    options = {"target": "y", "on_bad_record": lambda _, problem: problems.append(problem)}
    processor = process(
        state, records(rows), ss.ScaledRegressor(), batch_size=batch_size, **options
    )
    assert (processor.counts["records"], ["target" in one for one in problems]) == (4, [True] * 4)
