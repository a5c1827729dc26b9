"""A row that refreshes a snapshot is learned with the refresh, or else neither happens."""

import itertools

import pytest

import streamscale as ss
from tests.test_interrupts import MOST_PLACES, was_interrupted


def row(index):
    return {"size": index * 7919 % 101 / 8, "town": f"town {index % 5}"}


def due_for_a_refresh():
    """Up to the sixteenth, every row refreshes the snapshot. The next one meets a new category."""
    model = ss.ScaledClassifier(ss.Preprocessor([ss.OneHotEncoder(columns=["town"])]))
    for index in range(4):
        model.learn_one(row(index), index % 2 == 0)
    return model


def outcome(model):
    before = model.to_dict()
    model.learn_one(row(30), True)
    return before, model.to_dict(), model.predict_proba_one(row(31))


def test_a_row_that_is_refused_leaves_the_old_snapshot():
    model = due_for_a_refresh()
    with pytest.raises(ss.DataError):
        model.learn_one(row(4) | {"size": 1e308}, True)
    assert outcome(model) == outcome(due_for_a_refresh())


@pytest.mark.slow
def test_an_interrupt_leaves_the_state_before_or_after():
    def update(model):
        model.learn_one(row(4), True)

    update(after := due_for_a_refresh())
    outcomes, step = [outcome(due_for_a_refresh()), outcome(after)], 1
    while was_interrupted(update, due_for_a_refresh(), step * MOST_PLACES):
        step *= 2
    for countdown in itertools.count(step=step):
        if not was_interrupted(update, model := due_for_a_refresh(), countdown):
            break
        assert outcome(model) in outcomes, countdown
