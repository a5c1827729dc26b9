"""What the states of all scaled models share: a transformer, a layer, and the counts so far."""

import abc
from itertools import compress

import numpy as np

from streamscale.arrays import Floats
from streamscale.errors import listing
from streamscale.estimator import State
from streamscale.models import streaming
from streamscale.models.head import Head
from streamscale.models.layer import Layer, LinearRegression
from streamscale.steps.transformer import Transformer
from streamscale.storage import Document, require, saved_count, saved_floats
from streamscale.table.schema import Schema


class Parts(State):
    """The parts are the user's `scaler_` and `layer_`, so their settings can change at any time."""

    def __init__(self, scaler: Transformer, layer: Layer) -> None:
        self.scaler, self.layer, self.tally = scaler, layer, np.zeros(1, streaming.TALLY)
        self.owner = (
            "ScaledRegressor" if isinstance(layer, LinearRegression) else "ScaledClassifier"
        )
        self.target: str | None = None  # The name of its column, if it was trained on files.

    @property
    def model(self) -> Head:
        return self.layer.state

    @property
    def rows(self) -> int:
        """The number of rows learned."""
        return int(self.tally["rows"][0])

    @property
    @abc.abstractmethod
    def needs(self) -> Schema:
        """The columns that a file or a topic must deliver."""

    def export(self) -> Document:
        rows, *running = self.tally.item()
        target = {} if self.target is None else {"target": self.target}
        parts = {"scaler": self.scaler, "layer": self.layer}
        return {"rows": rows, "running": running} | target | parts

    def restore(self, saved: Document) -> None:
        self.tally[0] = saved_count(saved, "rows"), *saved_floats(saved, "running", 3)
        self.target = saved.get("target")
        require(isinstance(self.target, str | None), "its target is not a column name")

    def check_parts(self, *, compares_names: bool) -> None:
        """Refuse a loaded model whose parts differ in their features."""
        ours, scaler = self.features, self.scaler.step
        if ours.names is None or scaler.features.names is None:
            is_named = ours.names is not None or scaler.features.names is not None
            require(is_named or ours.width == scaler.features.width, "its parts differ in width")
            return
        if not compares_names:
            return
        # The scaler lacks a column that passes through, so only a swap of names is a sure fault.
        extra = [name for name in ours.names if name not in scaler.features.slots]
        learned = compress(scaler.features.names, scaler.has_values())
        lost = set(learned).difference(ours.names)
        require(not (extra and lost), f"it takes {listing(extra)} in place of {listing(lost)}")


def rows_until_count(count: int, weights: Floats | None, first: int = 0) -> int:
    """Return how many rows from `first` on it takes to have `count` whose weight is not 0."""
    return count if weights is None else int(np.flatnonzero(weights[first:])[count - 1]) + 1
