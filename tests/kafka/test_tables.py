"""Categories and groups on a topic."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

import streamscale as ss
from tests.kafka.support import merged, process, records
from tests.kafka.test_serving import serve
from tests.kinds import KINDS, assert_same, for_kinds, table, transformed

FRAME = table(300)
ROWS = pl.from_pandas(FRAME).to_dicts()
LABELLED = [row | {"y": row["town"] == "Graz"} for row in ROWS]


@for_kinds(is_mixed=True, mergeable=True)
@pytest.mark.parametrize("batch_size", [7, 5000])
def test_learning_with_a_restart_and_bad_records_gives_the_batch_result(kind, batch_size, state):
    bad = [ROWS[0] | {name: [1]} for name in kind.oracles]
    log, problems = records([*ROWS[:200], *bad, *ROWS[200:]], partitions=3), []
    options = {"batch_size": batch_size, "on_bad_record": lambda _, why: problems.append(why)}
    for stop in (100, None):
        processor = process(state, log[:stop], kind.make(), **options)
    assert_same(transformed(processor.result(), FRAME), kind.expected(FRAME, FRAME))
    assert len(problems) == len(bad)


@for_kinds(streams=False)
def test_what_needs_several_passes_is_refused_before_any_record(kind, state):
    for estimator, target in (kind.make(), {}), (ss.ScaledClassifier(kind.make()), {"target": "y"}):
        with pytest.raises(ss.SettingsError, match="fit the Clipper first and freeze it"):
            process(state, [], estimator, **target)


@for_kinds(is_mixed=True)
def test_serving_gives_the_batch_result(kind, state):
    sent = serve(state, ROWS, kind.make().fit(FRAME))
    assert_same(pd.DataFrame(map(json.loads, sent)), kind.expected(FRAME, FRAME))


@pytest.mark.parametrize("kind", KINDS[-3:], ids=repr)
def test_a_model_is_trained_with_a_restart_and_served(kind, state, tmp_path):
    for stop in (130, None):
        model = ss.ScaledClassifier(kind.make())
        model = process(state, records(LABELLED)[:stop], model, target="y", batch_size=64).result()
    expected = ss.ScaledClassifier(kind.make()).partial_fit(ROWS, [row["y"] for row in LABELLED])
    served = pd.DataFrame(map(json.loads, serve(tmp_path / "serving", ROWS, model)))
    np.testing.assert_allclose(served["probability"], expected.predict_proba(FRAME)[:, 1], 1e-9)


@pytest.mark.slow
def test_consume_takes_the_methods_and_keys_of_fit(cluster, topic, consume, state):
    cluster.send(topic, ROWS)
    flags = "--method", "robust:income", "--method", "onehot", "--by", "machine"
    consume(*flags)
    steps = [ss.GroupedScaler(ss.RobustScaler(), by="machine", columns=["income"])]
    expected = ss.Preprocessor(steps, numeric=ss.GroupedScaler(by="machine")).fit_transform(FRAME)
    assert_same(merged(state).transform(FRAME), expected)
