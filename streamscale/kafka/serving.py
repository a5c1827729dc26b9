"""Scaled records or predictions, and a monitor of the input's drift."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from streamscale.errors import CellError, DataError, SettingsError, listing, log
from streamscale.inputs.block import Block
from streamscale.inputs.rows import Row
from streamscale.kafka.fields import DecodedBatch
from streamscale.kafka.modes import Mode, Names, learned_names
from streamscale.kafka.records import Encoder, Record
from streamscale.models.classifier import Classifier, Predictions, predictions_of
from streamscale.scalers.base import Scaler
from streamscale.scalers.drift import Comparison
from streamscale.schema import Schema
from streamscale.transformers.base import Transformer
from streamscale.transformers.state import mapping_of

Publish = Callable[[Record, Any], None]

DRIFT_WINDOW = 2_000


class Serve(Mode):
    verb = "Published"
    suffix = ".position"  # Not .json, because it is no scaler.
    learns = False

    def __init__(self, estimator: Any, publish: Publish, encode: Encoder, exclude: Names) -> None:
        if not isinstance(estimator, Transformer | Classifier):
            raise SettingsError(f"only a scaler or a model can be served, not {estimator!r}")
        if not (names := learned_names(estimator)):
            raise SettingsError(f"this {estimator} has learned nothing, so it cannot be served")
        super().__init__(estimator, Schema(names, passthrough=exclude))
        self.settings = {}  # Another model may take over where this one stops.
        self._names, self._publish, self._encode = frozenset(names), publish, encode
        self._predicts = isinstance(estimator, Classifier)
        scaler = getattr(self.estimator, "scaler_", self.estimator)
        self._monitor = DriftMonitor(scaler) if isinstance(scaler, Scaler) else None

    def check(self, row: Row) -> None:
        if self._names.isdisjoint(row):
            raise DataError(f"it has none of the features, {listing(self.schema.numeric or ())}")
        if self._predicts and (taken := [name for name in Predictions._fields if name in row]):
            raise DataError(f"it already has a field {listing(taken)}")

    def apply(self, estimator: Any, batch: DecodedBatch, records: Sequence[Record]) -> None:
        block = batch.block
        rows = (self._predicted if self._predicts else self._scaled)(block, batch.rows)
        for record, value in zip(records, list(map(self._encode, rows)), strict=True):
            self._publish(record, value)
        if self._monitor is not None:
            self._monitor.add(block)

    def _scaled(self, block: Block, rows: list[Row]) -> list[dict[str, Any]]:
        scaled, results = mapping_of(self.estimator).transform(block).matrix(), []
        have_missing = np.isnan(scaled).any(axis=1).tolist()
        for row, values, has_missing in zip(rows, scaled.tolist(), have_missing, strict=True):
            new = dict(zip(block.names or (), values, strict=True))
            if has_missing:
                new = {k: x if x == x else None for k, x in new.items() if x == x or k in row}
            results.append({**row, **new})
        return results

    def _predicted(self, block: Block, rows: list[Row]) -> list[dict[str, Any]]:
        columns = [column.tolist() for column in predictions_of(self.estimator, block)]
        return [
            {**row, **dict(zip(Predictions._fields, added, strict=True))}
            for row, *added in zip(rows, *columns, strict=True)
        ]

    def on_checkpoint(self) -> None:
        if self._monitor is not None:
            self._monitor.compare()


class DriftMonitor:
    """Compares recent records with what the scaler learned, and logs when drift starts or ends."""

    def __init__(self, scaler: Scaler) -> None:
        self._scaler, self._window = scaler, Comparison(scaler)
        self._rows = self._compared_rows = 0
        self._drifted: set[str] = set()

    def add(self, block: Block) -> None:
        try:
            self._window.add(block)
        except CellError as error:
            log.warning(f"the input has drifted in {error.column!r}, too far to measure")
            return
        self._rows += block.n_rows
        if self._rows >= DRIFT_WINDOW:
            self.compare()
            self._window, self._rows, self._compared_rows = Comparison(self._scaler), 0, 0

    def compare(self) -> None:
        if self._rows == self._compared_rows:
            return
        self._compared_rows = self._rows
        try:
            table = self._window.table()
        except DataError:
            log.warning(f"the last {self._rows:,} records have no value in any feature")
            return
        drifted = table[table["drifted"]].sort_values("severity", ascending=False)
        if not self._drifted.issuperset(drifted.index):
            worst = drifted.iloc[0]
            log.warning(
                f"the input has drifted in {listing(drifted.index)}, over the last "
                f"{self._rows:,} records. {drifted.index[0]!r}: mean {worst['shift']:+.2f} "
                f"deviations, spread x{worst['spread_ratio']:.2f}, {worst['outside']:.0%} outside "
                f"the learned range, missing {worst['missing_change']:+.0%}"
            )
            self._drifted.update(drifted.index)
        elif self._drifted and drifted.empty and self._rows >= DRIFT_WINDOW:
            log.info("The input no longer drifts")
            self._drifted.clear()
