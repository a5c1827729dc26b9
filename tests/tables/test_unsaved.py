"""What follows when ids and rare categories are left out of a saved transformer."""

import copy
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamscale as ss
from streamscale.saving import copy_for_workers
from streamscale.stats import categories
from streamscale.stats.distinct import Distinct, sketch_of

SHOPS = [f"shop{number:02}" for number in range(25)]  # Once each, they look like ids.


def column(values):
    return pd.DataFrame({"x": list(values)})


def emails(start, stop):
    return column(map("user{}@example.org".format, range(start, stop)))


def reloaded(estimator):
    return ss.from_dict(json.loads(json.dumps(estimator.to_dict())))


def outputs(transformer):
    return transformer.get_feature_names_out().tolist()


@pytest.mark.parametrize("size", [100, 3000, 100_000])
def test_the_estimate_of_distinct_values_is_close_and_ignores_repeats(size):
    errors = []
    for seed in range(5):
        labels = [f"{seed}-{number}" for number in range(size)]
        estimate = Distinct(30.0, sketch_of(labels[:30])).including(sketch_of(labels))
        assert estimate.including(sketch_of(labels[::2])) == estimate
        errors.append(estimate.number / size - 1)
    assert np.sqrt(np.mean(np.square(errors))) < 0.2


def test_ids_stay_ids_however_often_they_are_saved():
    prep = ss.Preprocessor().fit(emails(0, 21))
    for start in range(21, 300):
        prep = reloaded(prep).partial_fit(emails(start, start + 1))
        assert outputs(prep) == ["x"]


def test_text_that_starts_to_repeat_after_loading_is_counted_from_then_on():
    prep = reloaded(ss.Preprocessor(categorical=ss.OrdinalEncoder()).fit(column(SHOPS)))
    later = column(["shop07"] * 20 + ["shop03"] * 10)
    for same in (prep.partial_fit(later), reloaded(prep)):
        assert same.transform(column(["shop07", "shop03", "shop01"]))["x"].tolist() == [2, 3, 1]
        assert "are not counted" in same.summary().loc["x", "reason"]
        summary = same.steps_[0].summary().loc["x"]
        assert (summary["count"], summary["distinct"], summary["top_share"]) == (55, 25, 2 / 3)
        assert same.drift(later).loc["x", ["total_variation", "unseen"]].tolist() == [0, 0]


def test_repeats_are_noticed_even_if_no_single_run_has_any():
    prep = ss.Preprocessor()
    for _ in range(2):
        prep = reloaded(prep.partial_fit(column(SHOPS)))
    assert outputs(prep) == [f"x={shop}" for shop in [*SHOPS, "(other)"]]


def through_a_pickle(transformer):
    return pickle.loads(pickle.dumps(transformer))


@pytest.mark.parametrize(
    "learn",
    [
        lambda part: copy.copy(ss.Preprocessor().fit(part)),
        lambda part: copy.deepcopy(ss.Preprocessor().fit(part)),
        lambda part: ss.Preprocessor().fit(part).freeze().clone().unfreeze(),
        lambda part: through_a_pickle(
            ss.merge([through_a_pickle(copy_for_workers(ss.Preprocessor())).clone().fit(part)])
        ),
    ],
    ids=["copy", "deepcopy", "clone", "worker"],
)
def test_copies_and_the_parts_of_workers_merge_to_the_batch_result(learn):
    parts = [learn(column(SHOPS)) for _ in range(3)]
    assert outputs(parts[0]) == ["x"]
    assert outputs(ss.merge(parts)) == [f"x={shop}" for shop in SHOPS]
    assert b"shop" not in pickle.dumps(ss.Preprocessor().merge(parts[0]))


def test_saved_parts_whose_values_are_needed_do_not_merge_and_the_remedies_work():
    def merged(make, *more):
        return ss.merge(reloaded(make().fit(column(part))) for part in [SHOPS] * 3 + [*more])

    with pytest.raises(ss.DataError, match=r"'x' repeats over all.*--method onehot:x.*--exclude"):
        merged(ss.Preprocessor)
    named = merged(lambda: ss.Preprocessor([ss.OneHotEncoder(columns=["x"])]))
    assert outputs(named) == [f"x={shop}" for shop in SHOPS]
    assert outputs(merged(lambda: ss.Preprocessor(exclude=["x"]))) == ["x"]
    assert outputs(merged(ss.Preprocessor, SHOPS * 2)) == [*outputs(named), "x=(other)"]


def test_one_saved_part_cannot_lose_its_categories_among_larger_ones():
    towns = column(["Linz", "Graz"] * 200)
    small, large = (reloaded(ss.Preprocessor().fit(part)) for part in (column(SHOPS), towns))
    with pytest.raises(ss.DataError, match="'x' repeats over all"):
        ss.merge([small, large])


def test_parts_that_were_saved_frozen_do_not_merge_to_the_wrong_categories():
    # "c" is second in each part, and first over both.
    parts = [ss.OneHotEncoder(max_categories=2).fit(column(one)) for one in ("aaaccx", "bbbccx")]
    assert outputs(ss.merge(map(reloaded, parts)).freeze()) == ["x=c", "x=(other)"]
    assert outputs(ss.merge(part.freeze() for part in parts)) == ["x=c", "x=(other)"]
    with pytest.raises(ss.DataError, match=r"saved frozen.*'x'.*save them unfrozen"):
        ss.merge(map(reloaded, parts))
    assert outputs(ss.merge([reloaded(parts[0])])) == ["x=a", "x=(other)"]


def test_saved_parts_of_real_ids_merge():
    parts = [reloaded(ss.Preprocessor().fit(emails(n, n + 30))) for n in range(0, 900, 30)]
    assert outputs(ss.merge(parts)) == ["x"]


@given(
    values=st.lists(st.sampled_from([*"12x", "9", "10", "1.5", None]), min_size=1, max_size=30),
    kind=st.sampled_from([ss.OneHotEncoder, ss.OrdinalEncoder]),
    most=st.sampled_from([None, 1, 2, 3, 4]),
    least=st.sampled_from([1, 3, 0.2]),
)
def test_a_frozen_encoder_saves_just_what_it_kept_and_gives_the_same(values, kind, most, least):
    frame = column(values).astype(object)
    encoder = kind(max_categories=most, min_frequency=least).fit(frame).freeze()
    loaded = reloaded(encoder)
    assert loaded.transform(frame).equals(encoder.transform(frame))
    assert loaded.summary().equals(encoder.summary())
    assert loaded.to_dict() == encoder.to_dict()
    assert len(loaded.to_dict()["state"]["categories"][0]["labels"]) == len(encoder.categories_[0])


def test_numbers_keep_their_codes_when_the_word_that_tied_with_them_is_dropped():
    frame = column(["9", "10", "x", "y"])
    encoder = ss.OrdinalEncoder(max_categories=3).fit(frame).freeze()
    assert reloaded(encoder).transform(frame)["x"].tolist() == [3, 2, 1, 1]


def test_after_unfreezing_a_dropped_category_counts_from_zero():
    encoder = ss.OneHotEncoder(min_frequency=2).fit(column("aab")).freeze()
    loaded = reloaded(encoder).unfreeze().partial_fit(column("b"))
    assert outputs(loaded) == ["x=a", "x=(other)"]
    assert outputs(loaded.partial_fit(column("b"))) == ["x=a", "x=b", "x=(other)"]
    assert outputs(encoder.unfreeze().partial_fit(column("b"))) == ["x=a", "x=b"]


def test_a_preprocessor_with_a_frozen_step_merges_with_its_loaded_copy():
    step = ss.OneHotEncoder(min_frequency=2, columns=["x"]).fit(column("aab")).freeze()
    prep = ss.Preprocessor([step]).fit(column("ab").assign(n=[1, 3]))
    assert prep.merge(reloaded(prep)).transform_one({"n": 4})["n"] == 2


def test_past_the_limit_of_exact_counts_a_column_keeps_its_use(monkeypatch):
    monkeypatch.setattr(categories, "MOST_CATEGORIES", 30_000)
    ids = emails(0, 40_000)
    frame = pd.concat([ids, column(SHOPS * 4000)])
    encoded = ss.Preprocessor(categorical=ss.OneHotEncoder(max_categories=3)).fit(frame).freeze()
    assert outputs(reloaded(encoded)) == ["x=shop00", "x=shop01", "x=(other)"]
    passed = reloaded(ss.Preprocessor().fit(ids))
    assert outputs(passed.partial_fit(emails(-5, 0))) == ["x"]
    assert "user" not in json.dumps(passed.to_dict())


def drawn(count, size, seed):
    return column(np.random.default_rng(seed).integers(count, size=size))


@pytest.mark.parametrize(("count", "size"), [(8, 3000), (200, 4000), (1000, 5000), (10_000, 5000)])
@pytest.mark.parametrize("limits", [{"max_categories": 5}, {}, {"min_frequency": 2}], ids=str)
def test_dropped_categories_are_not_taken_for_drift(count, size, limits):
    whole, other = (ss.OneHotEncoder(**limits).fit(drawn(count, size, seed)) for seed in (0, 1))
    old, new = (reloaded(copy.deepcopy(one).freeze()) for one in (whole, other))
    for learned, data in (old, drawn(count, size, 1)), (old, other), (old, new), (whole, new):
        assert not learned.drift(data)["drifted"].any()


def test_real_drift_is_still_measured_beside_dropped_categories():
    learned = column(["a"] * 4900 + ["b"] * 4900 + ["c"] * 100 + ["d"] * 100)
    old = reloaded(ss.OneHotEncoder(max_categories=3).fit(learned).freeze())
    fields = ["total_variation", "unseen", "drifted"]
    assert old.drift(learned).loc["x", fields].tolist() == [0, 0, False]
    arrived = column(["a"] * 450 + ["b"] * 450 + ["c"] * 20 + ["new"] * 80)
    assert old.drift(arrived).loc["x", fields].tolist() == pytest.approx([0.08, 0.08, True])
    gone = old.drift(column(["a"] * 1000))
    assert gone.loc["x", fields].tolist() == pytest.approx([0.51, 0, True])


def test_drift_against_a_transformer_that_saved_no_values_is_refused():
    old, new = ss.Preprocessor().fit(column(SHOPS * 9)), ss.Preprocessor().fit(column(SHOPS))
    with pytest.raises(ss.DataError, match=r"'x': it looked like ids.*compare with its data"):
        old.drift(reloaded(new))
    assert not old.drift(column(SHOPS))["drifted"].any()


@pytest.mark.parametrize("freeze_after", [None, 22])
def test_a_model_that_is_frozen_between_renewals_saves_no_weight_of_an_id(freeze_after):
    frame = emails(0, 22).assign(n=np.arange(22.0))
    model = ss.ScaledClassifier(ss.Preprocessor(), freeze_after=freeze_after)
    model.partial_fit(frame, np.arange(22) % 2).scaler_.freeze()
    assert "x=user0@example.org" in model.layer_.feature_names_in_
    assert "user" not in json.dumps(model.to_dict())
    assert reloaded(model).predict_proba(frame).tolist() == model.predict_proba(frame).tolist()
