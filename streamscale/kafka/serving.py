"""Scaled records or predictions, and a watch on the input's drift."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from streamscale.errors import CellError, DataError, SettingsError, listing
from streamscale.inputs.block import Block
from streamscale.inputs.rows import Row
from streamscale.kafka.checkpoints import Checkpoint
from streamscale.kafka.fields import Table
from streamscale.kafka.modes import Mode, block_of, names_of
from streamscale.kafka.records import Encoder, Record
from streamscale.models.base import Classifier, sigmoid
from streamscale.scalers.base import Scaler
from streamscale.scalers.drift import Comparison

Publish = Callable[[Record, Any], None]

DRIFT_WINDOW = 2_000
_ADDED = ("prediction", "probability")

_log = logging.getLogger("streamscale")


class Serve(Mode):
    verb = "Published"
    suffix = ".position"  # Not .json, because it is no scaler.
    learns = False

    def __init__(self, estimator: Any, publish: Publish, encode: Encoder, exclude: list[str]):
        if not isinstance(estimator, Scaler | Classifier):
            raise SettingsError(f"only a scaler or a model can be served, not {estimator!r}")
        if not (names := names_of(estimator)):
            raise SettingsError(f"this {estimator} has learned nothing, so it cannot be served")
        super().__init__(estimator, names, exclude)
        self.settings = {}  # Another model may take over where this one stops.
        self._names, self._publish, self._encode = frozenset(names), publish, encode
        self._predicts = isinstance(estimator, Classifier)
        scaler = getattr(self.estimator, "scaler_", self.estimator)
        self._watch = DriftWatch(scaler) if isinstance(scaler, Scaler) else None

    def extra(self, row: Row) -> Row:
        if self._names.isdisjoint(row):
            raise DataError(f"it has none of the features, {listing(self.columns or ())}")
        if self._predicts and (taken := [name for name in _ADDED if name in row]):
            raise DataError(f"it already has a field {listing(taken)}")
        return row

    def apply(self, estimator: Any, table: Table, records: Sequence[Record]) -> None:
        block = block_of(table)
        rows = (self._predicted if self._predicts else self._scaled)(block, table)
        for record, value in zip(records, list(map(self._encode, rows)), strict=True):
            self._publish(record, value)
        if self._watch is not None:
            self._watch.add(block)

    def _scaled(self, block: Block, table: Table) -> list[dict[str, Any]]:
        scaled = self.estimator.transform(block).matrix()
        gaps, rows = np.isnan(scaled).any(axis=1).tolist(), []
        for row, values, has_gap in zip(table.extras, scaled.tolist(), gaps, strict=True):
            new = dict(zip(table.names, values, strict=True))
            if has_gap:
                new = {k: x if x == x else None for k, x in new.items() if x == x or k in row}
            rows.append(row | new)
        return rows

    def _predicted(self, block: Block, table: Table) -> list[dict[str, Any]]:
        z = self.estimator.decision_function(block)
        labels, chances = self.estimator._labels_for(z).tolist(), sigmoid(z).tolist()
        return [
            row | {"prediction": label, "probability": chance}
            for row, label, chance in zip(table.extras, labels, chances, strict=True)
        ]

    def result(self, checkpoints: list[Checkpoint]) -> Any:
        return self.estimator

    def review(self) -> None:
        if self._watch is not None:
            self._watch.judge()


class DriftWatch:
    """Compares the latest records with what the scaler learned, and speaks when that changes."""

    def __init__(self, scaler: Scaler) -> None:
        self._scaler, self._window = scaler, Comparison(scaler)
        self._rows = self._judged_rows = 0
        self._drifted: set[str] = set()

    def add(self, block: Block) -> None:
        try:
            self._window.add(block)
        except CellError as error:
            _log.warning(f"the input has drifted in {error.column!r}, too far to measure")
            return
        self._rows += block.n_rows
        if self._rows >= DRIFT_WINDOW:
            self.judge()
            self._window, self._rows, self._judged_rows = Comparison(self._scaler), 0, 0

    def judge(self) -> None:
        if self._rows == self._judged_rows:
            return
        self._judged_rows = self._rows
        try:
            table = self._window.table()
        except DataError:
            _log.warning(f"the last {self._rows:,} records have no value in any feature")
            return
        drifted = table[table["drifted"]].sort_values("severity", ascending=False)
        if not self._drifted.issuperset(drifted.index):
            worst = drifted.iloc[0]
            _log.warning(
                f"the input has drifted in {listing(drifted.index)}, over the last "
                f"{self._rows:,} records. {drifted.index[0]!r}: mean {worst['shift']:+.2f} "
                f"deviations, spread x{worst['spread_ratio']:.2f}, {worst['outside']:.0%} outside "
                f"the learned range, missing {worst['missing_change']:+.0%}"
            )
            self._drifted.update(drifted.index)
        elif self._drifted and drifted.empty and self._rows >= DRIFT_WINDOW:
            _log.info("The input no longer drifts")
            self._drifted.clear()
