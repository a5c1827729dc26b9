"""Any mix of operations leaves a scaler equal to a plain list of the rows that it accepted."""

import pickle
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import streamscale as ss
from tests.exact import assert_exact
from tests.scalers.kinds import for_kinds
from tests.stats.strategies import tables


@st.composite
def frames(draw):
    names = draw(st.lists(st.sampled_from(["a", "b", 3]), min_size=1, unique=True))
    table = draw(tables(len(names), gaps=True, most_rows=5))
    return pd.DataFrame(table, columns=names)


class ScalerMachine(RuleBasedStateMachine):
    def __init__(self, kind):
        super().__init__()
        self.kind, self.scaler = kind, kind.make()
        self.rows, self.frozen = [], False

    def accept(self, frame):
        if not self.frozen:
            self.rows += frame.to_dict("records")

    @rule(frame=frames(), empty=st.booleans())
    def learn_a_chunk(self, frame, empty):
        frame = frame.iloc[:0] if empty else frame
        self.scaler.partial_fit(frame)
        self.accept(frame)

    @rule(frame=frames())
    def learn_rows(self, frame):
        for row in frame.to_dict("records"):
            self.scaler.learn_one(row)
        self.accept(frame)

    @rule(frame=frames())
    def start_afresh(self, frame):
        self.scaler.fit(frame)
        if not self.frozen:
            self.rows = frame.to_dict("records")

    @precondition(lambda self: not self.frozen)
    @rule(frame=frames(), bad=st.sampled_from([np.inf, "text"]), name=st.sampled_from(["a", "z"]))
    def offer_bad_input(self, frame, bad, name):
        rows = frame.to_dict("records")
        rows[-1][name] = bad
        with pytest.raises(ss.DataError):
            self.scaler.partial_fit(rows)
        with pytest.raises(ss.DataError):
            self.scaler.learn_one(rows[-1])

    @rule(frame=frames())
    def read(self, frame):
        self.scaler.transform_many(frame)
        self.scaler.transform_one(frame.to_dict("records")[0])

    @rule()
    def freeze_or_unfreeze(self):
        self.scaler = self.scaler.unfreeze() if self.frozen else self.scaler.freeze()
        self.frozen = not self.frozen

    @precondition(lambda self: self.kind.mergeable)
    @rule(frame=frames())
    def merge(self, frame):
        self.scaler = self.scaler.merge(self.kind.make().fit(frame))
        self.frozen = False
        self.accept(frame)

    @rule()
    def save_and_load(self):
        with tempfile.TemporaryDirectory() as folder:
            self.scaler.save(Path(folder, "scaler.json"))
            self.scaler = ss.load(Path(folder, "scaler.json"))

    @rule()
    def pickle_and_unpickle(self):
        self.scaler = pickle.loads(pickle.dumps(self.scaler))

    @invariant()
    def agrees_with_the_rows(self):
        assert self.scaler.frozen == self.frozen
        names = list(dict.fromkeys(name for row in self.rows for name in row))
        assert list(getattr(self.scaler, "feature_names_in_", [])) == names
        if names:
            table = [[row.get(name, np.nan) for name in names] for row in self.rows]
            assert_exact(self.scaler, self.kind.columns(table))


@for_kinds()
def test_any_mix_of_operations_matches_the_accepted_rows(kind):
    budget = settings(max_examples=settings().max_examples // 4, stateful_step_count=25)
    run_state_machine_as_test(lambda: ScalerMachine(kind), settings=budget)
