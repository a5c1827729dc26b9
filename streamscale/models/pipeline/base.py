"""`Pipeline`: a transformer and a layer that learn together, and the counts so far."""

import abc
import warnings
from collections.abc import Hashable
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from streamscale.arrays import NONE, Floats
from streamscale.errors import listing
from streamscale.estimator import Estimator, State
from streamscale.models.linear.head import Head
from streamscale.models.linear.settings import LayerSettings
from streamscale.models.pipeline import kernels
from streamscale.models.pipeline.missing import note_gaps
from streamscale.steps.function import Function
from streamscale.steps.transformer import Transformer
from streamscale.storage import Document, require, saved_count, saved_floats
from streamscale.table.block import Block
from streamscale.table.features import GrowingFeatures
from streamscale.table.rows import RowPlan
from streamscale.table.schema import Names, Schema
from streamscale.table.table import Table

AnyLayer = Estimator[LayerSettings, Head]


class Freezing(NamedTuple):
    """What a model's own settings say about a scaler that is frozen, or will be."""

    after: int  # The number of rows after which it is frozen, or 0.
    is_given: bool  # Whether the user gave it frozen.


class Pipeline(State):
    """The parts are the user's `scaler_` and `layer_`, so their settings can change at any time.

    Its `features` are the input's columns, and the head's are what the function makes of them.
    """

    features: GrowingFeatures
    # If so, mapping raw numbers again in each epoch is quicker than keeping the results.
    maps_cheaply = False

    def __init__(self, scaler: Transformer, layer: AnyLayer, owner: str) -> None:
        self.scaler, self.layer, self.owner = scaler, layer, owner
        self.tally = np.zeros(1, kernels.TALLY)
        self.target: str | None = None  # The name of its column, if it was trained on files.
        self.weighting: dict[str, str] = {}  # Any `weight` and `class_weight` of `train_file`.

    @property
    def head(self) -> Head:
        return self.layer.state

    @property
    def rows(self) -> int:
        """The number of rows learned."""
        return int(self.tally["rows"][0])

    @property
    @abc.abstractmethod
    def schema(self) -> Schema:
        """The columns that a file or a topic must deliver."""

    def function(self) -> Function:
        """Return the function whose outputs the weights are meant for."""
        return self.scaler.step.function()

    def cleaned(self, table: Table) -> Table:
        """Return the user's rows as the other methods take them."""
        return self.scaler.cleaning().of_table(table, self.features.names)

    def targets(self, y: Any) -> Any:
        """Return the user's targets with None for each value of `na`, which is then refused."""
        if not (cleaning := self.scaler.cleaning()).na or np.ndim(y) != 1:
            return y
        return cleaning.of_column(np.asarray(y), self.target)

    # Row by row

    @abc.abstractmethod
    def learn(
        self, table: Table, y: Any, classes: Any, weights: Floats | None, freezing: Freezing
    ) -> None:
        """Learn a table, each row as `learn_one` would: all, or after an error none."""

    @abc.abstractmethod
    def scores(self, table: Table, *, needs_all: bool) -> Floats:
        """Return w.x + b. An absent column is missing, or with `needs_all` an error."""

    @abc.abstractmethod
    def plan(self, keys: Names, learns: bool, freezing: Freezing) -> RowPlan | None:
        """Return a plan for dicts that have these keys, or None if they must go as tables."""

    # In epochs

    @abc.abstractmethod
    def admitted(self, table: Table) -> Table:
        """Take note of a table's columns. Return it as the scaler and `scaled` take it."""

    @abc.abstractmethod
    def scaled(self, table: Table) -> Block:
        """Return an admitted table as the head gets it."""

    def fit_scaler(self, table: Table, weights: Floats | None, freezing: Freezing) -> None:
        """Let the scaler learn all the rows of the epochs, which were admitted."""
        n_rows = table.n_rows if weights is None else int(np.count_nonzero(weights))
        self.tally["rows"] = n_rows
        if self.scaler.frozen:
            self.scaler.state.function().refuse_unlearned(table)
        elif 0 < freezing.after <= n_rows:
            first = slice(rows_until_count(freezing.after, weights))
            own = None if weights is None else weights[first]
            self.scaler.fit(table.take(first), sample_weight=own).freeze()
        else:
            self.scaler.fit(table, sample_weight=weights)

    def freeze(self) -> None:
        """Freeze the scaler, and have the head's features be what it now makes."""
        self.scaler.freeze()

    def note_gaps(self, table: Table, weights: Floats | None) -> None:
        """Note which features had a value in every row of an admitted table."""
        note_gaps(self.features, table, self.schema, weights)

    # Columns that rows lack, or bring late

    def has_absent_keys(self, table: Table) -> bool:
        """Tell whether these rows or the earlier ones leave out a key that the scaler takes."""
        step, names = self.scaler.step, table.names or ()
        is_new = step.features.slots_of(names) == NONE
        new = list(filter(step.schema.is_feature, compress(names, is_new)))
        if new and step.rows and not table.requires_all_columns:
            return True
        schema = step.learned_schema
        numeric = step.features.labels() if schema.by_position else schema.numeric
        return table.leaves_out([*(numeric or ()), *new])

    def _is_fixed_by_user(self, freezing: Freezing) -> bool:
        """Tell whether the scaler was given frozen, and still is."""
        return self.scaler.frozen and freezing.is_given

    def _check_late_columns(self, table: Table, freezing: Freezing) -> None:
        """A frozen scaler maps a feature that it never learned to 0, whose weight could not learn.
        That is an error if it was given frozen, and only a note if it was frozen on the way."""
        step = self.scaler.step
        if self._is_fixed_by_user(freezing):
            step.function().refuse_unlearned(table)
        elif self.scaler.frozen:
            new = self.features.match(table, self.owner).new or ()
            if any(
                name not in step.features.slots and step.schema.is_feature(name) for name in new
            ):
                # Without the features' names, Python shows this once however many of them come.
                warnings.warn(
                    "the model ignores a feature that first appeared after the scaler was frozen; "
                    "to learn it too, raise freeze_after or unfreeze scaler_",
                    stacklevel=4,
                )

    def _reaches_layer(self, name: Hashable, schema: Schema) -> bool:
        """A column that the scaler leaves alone does so only if the layer has a weight for it, as
        a layer that was trained by itself or by the first release may have."""
        return schema.is_feature(name) or name in self.head.features.slots

    # Saving

    def export(self) -> Document:
        rows, *running = self.tally.item()
        target = {} if self.target is None else {"target": self.target}
        parts = {"scaler": self.scaler, "layer": self.layer}
        return {"rows": rows, "running": running} | target | self.weighting | parts

    def restore(self, saved: Document) -> None:
        self.tally[0] = saved_count(saved, "rows"), *saved_floats(saved, "running", 3)
        self.target = saved.get("target")
        require(isinstance(self.target, str | None), "its target is not a column name")
        self.weighting = {key: saved[key] for key in ("weight", "class_weight") if key in saved}
        require(all(isinstance(one, str) for one in self.weighting.values()), "a weight is no name")

    def check_parts(self, freezing: Freezing) -> None:
        """Refuse a loaded model whose parts differ in their features."""
        ours, scaler = self.features, self.scaler.step
        if ours.names is None or scaler.features.names is None:
            is_named = ours.names is not None or scaler.features.names is not None
            require(is_named or ours.width == scaler.features.width, "its parts differ in width")
            return
        # A scaler that sat out some rows, or learned others by itself, may rightly know other
        # features than the layer. One that was given frozen has refused any other column.
        if self._is_fixed_by_user(freezing):
            must_agree = scaler.schema.takes_every_column and not scaler.takes_whole_table
        else:
            must_agree = not freezing.after and scaler.rows == self.rows
        if not must_agree:
            return
        # The scaler lacks a column that passes through, so only a swap of names is a sure fault.
        extra = [name for name in ours.names if name not in scaler.features.slots]
        learned = compress(scaler.features.names, scaler.has_values())
        lost = set(learned).difference(ours.names)
        require(not (extra and lost), f"it takes {listing(extra)} in place of {listing(lost)}")


def rows_until_count(count: int, weights: Floats | None, first: int = 0) -> int:
    """Return how many rows from `first` on it takes to have `count` whose weight is not 0."""
    return count if weights is None else int(np.flatnonzero(weights[first:])[count - 1]) + 1
