"""After Ctrl-C, an update was made wholly or not at all, and the estimator learns on from there."""

import copy
import gc
import itertools
import signal
import sys

import numpy as np
import pytest
from hypothesis import settings

import streamscale as ss
from tests.scalers.kinds import KINDS
from tests.scalers.streams import Memory, readings

SCALERS = [kind.make() for kind in KINDS]
MODELS = [
    ss.SingleLayer(),
    ss.SingleLayer(init="ones"),
    ss.ScaledClassifier(freeze_after=10),
    ss.ScaledClassifier(ss.RobustScaler()),
    ss.ScaledClassifier(ss.StandardScaler(window_size=7)),
    ss.ScaledClassifier(ss.StandardScaler(halflife=4.5)),
]
# The update with news brings a new class, or moves the target's mean.
OF_OTHER_TARGETS = [
    ss.SoftmaxRegression(),
    ss.LinearRegression(),
    ss.ScaledClassifier(layer=ss.SoftmaxRegression()),
    ss.ScaledRegressor(),
]
OF_TABLES = [
    ss.OrdinalEncoder(),
    ss.GroupedScaler(by="b"),
    ss.GroupedScaler(ss.RobustScaler(), by="b"),
    ss.GroupedScaler(ss.StandardScaler(window_size=2), by="b"),
    ss.Preprocessor([ss.OneHotEncoder(columns=["b"])]),
    ss.ScaledClassifier(ss.Preprocessor([ss.OneHotEncoder(columns=["b"])]), freeze_after=10),
]
OF_STREAMS = [
    Memory(halflife="4s"),
    Memory(window_size="5s"),
    Memory(window_size="5s", by_group=True, expire="9s"),
    Memory(window_size=4, by_group=True, expire="9s"),
]
# An update that passes more lines than this is interrupted at a sample of them.
MOST_PLACES = 4 * settings().max_examples
# The scalers differ only in their formula, which learning does not use, or in their statistic.
ONE_OF_EACH_STATISTIC = [
    ss.StandardScaler(columns=["b", "a", "new"]),
    ss.RobustScaler(),
    ss.StandardScaler(window_size=7),
    ss.StandardScaler(halflife=4.5),
]


def row(index):
    return {"a": index * 7919 % 101 / 8, "b": None if index % 5 == 2 else index % 11}


def target_for(estimator, label):
    return len(label) if isinstance(estimator, ss.LinearRegression | ss.ScaledRegressor) else label


def learn_one(estimator, x, label="no"):
    estimator.learn_one(
        *([x, target_for(estimator, label)] if hasattr(estimator, "predict") else [x])
    )


def learn_chunk(estimator, size, method="partial_fit", **more):
    rows = [row(20 + index) | more for index in range(size)]
    getattr(estimator, method)(
        rows, np.resize([target_for(estimator, x) for x in ("no", "yes")], size)
    )


UPDATES = {
    "a row": lambda estimator: learn_one(estimator, row(20)),
    "a row with news": lambda estimator: learn_one(estimator, row(20) | {"new": 1.0}, "yes"),
    "a short chunk": lambda estimator: learn_chunk(estimator, 3, new=2.0, other=3.0),
    "a long chunk": lambda estimator: learn_chunk(estimator, 12),
}


def was_interrupted(update, estimator, countdown):
    """Raise KeyboardInterrupt at that call, line or return of the package's own code."""
    events = itertools.count()

    def trace(frame, event, argument):
        if not frame.f_globals.get("__name__", "").startswith("streamscale"):
            return None
        # Python swallows an exception in a generator that it is closing.
        if event != "exception" and not frame.f_code.co_flags & 0x20 and next(events) == countdown:
            raise KeyboardInterrupt
        return trace

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        update(estimator)
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(earlier)
    return False


def after_more_rows(estimator):
    learn_one(estimator, row(30))
    uses = "predict_proba_one", "predict_one", "transform_one"
    use = next(getattr(estimator, name) for name in uses if hasattr(estimator, name))
    return estimator.to_dict(), use(row(31))


@pytest.mark.slow
@pytest.mark.parametrize(
    "unfitted", ONE_OF_EACH_STATISTIC + MODELS + OF_OTHER_TARGETS + OF_TABLES, ids=repr
)
@pytest.mark.parametrize("update", UPDATES)
def test_an_interrupt_at_any_line_leaves_the_state_before_or_after(unfitted, update):
    start = unfitted.clone()
    for index in range(8):
        learn_one(start, row(index))
    assert_all_or_nothing(
        start, lambda one: learn_one(one, row(8)), UPDATES[update], after_more_rows, MOST_PLACES
    )


@pytest.mark.slow
@pytest.mark.parametrize("memory", OF_STREAMS, ids=repr)
@pytest.mark.parametrize("update", ["a row", "a new group", "a chunk"])
def test_an_interrupt_of_learn_transform_leaves_the_state_before_or_after(memory, update):
    rows = readings(14, gaps=0.1)
    late = [one | {"ts": one["ts"] + 20} for one in rows[10:]]  # By then, the groups have expired.
    chunk = [rows[9], *(one | {"device": f"new {n}"} for n, one in enumerate(late)), late[-1]]
    X = {"a row": rows[9], "a new group": chunk[1], "a chunk": chunk}[update]
    assert_all_or_nothing(
        memory.make().fit(rows[:8]),
        lambda one: one.learn_transform(rows[8]),
        lambda one: one.learn_transform(X),
        lambda one: (one.learn_transform(late[-1], min_periods=1), one.to_dict()),
        MOST_PLACES // 2,
    )


def assert_all_or_nothing(start, make_plans, update, go_on, most_places):
    def with_live_plans():
        estimator = copy.deepcopy(start)
        make_plans(estimator)
        return estimator

    before, after = with_live_plans(), with_live_plans()
    update(after)
    outcomes = [(one.to_dict(), go_on(one)) for one in (before, after)]
    assert outcomes[0] != outcomes[1]
    step = 1
    while was_interrupted(update, with_live_plans(), step * most_places):
        step *= 2
    for countdown in itertools.count(step=step):
        estimator = with_live_plans()
        if not was_interrupted(update, estimator, countdown):
            break
        assert (estimator.to_dict(), go_on(estimator)) in outcomes, countdown
    assert countdown > 5


@pytest.mark.slow
@pytest.mark.parametrize("unfitted", SCALERS + MODELS, ids=repr)
@pytest.mark.parametrize("size", [1, 5], ids=["rows", "chunks"])
def test_a_real_signal_in_a_loop_of_learning_saves_whole_updates(unfitted, size, tmp_path):
    def learn(estimator, step):
        rows = [row(step * size + index) for index in range(size)]
        if size == 1:
            learn_one(estimator, rows[0], step % 3 == 0)
        else:
            estimator.partial_fit(rows, [index % 3 == 0 for index in range(size)])

    def steps_taken(estimator):
        state = estimator.to_dict()["state"]
        return state.get("rows", state.get("steps")) // size

    interrupted, calm, step = unfitted.clone(), unfitted.clone(), 3
    for first in range(step):
        learn(interrupted, first)
    usual = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    # Python ignores an exception in a garbage collector's callback, and Hypothesis installs one.
    gc.disable()
    try:
        for _ in range(15):
            with pytest.raises(KeyboardInterrupt):  # noqa: PT012
                signal.setitimer(signal.ITIMER_VIRTUAL, 1e-4)
                for later in range(step, step + 100_000):
                    learn(interrupted, later)
            interrupted.save(tmp_path / "saved.json")
            step = steps_taken(ss.load(tmp_path / "saved.json"))
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, usual)
        gc.enable()
    for each in range(step):
        learn(calm, each)
    assert interrupted.to_dict() == calm.to_dict()
