"""Learning a scaler, and publishing each record scaled by the records up to it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamscale.errors import DataError, SettingsError
from streamscale.kafka.fields import DecodedBatch, Fields
from streamscale.kafka.modes import Excluded, Learn
from streamscale.kafka.outlet import Outlet, Publish
from streamscale.kafka.records import Record, ValueEncoder, from_json_verbatim
from streamscale.rollback import Rollback
from streamscale.scalers.online import Online, OnlineTransformer
from streamscale.table.outputs import Column, Outputs
from streamscale.table.rows import Row
from streamscale.table.table import Table


class LearnAndPublish(Learn):
    verb = "Learned and published"
    passes_booleans = False  # They are published before it is known that they are no more.
    outlet: Outlet

    def __init__(
        self, scaler: Any, publish: Publish, encode: ValueEncoder, exclude: Excluded, online: Online
    ) -> None:
        if not isinstance(scaler, OnlineTransformer):
            raise SettingsError(
                f"this {scaler} has learned nothing, and cannot scale a record as it learns it; "
                "use one scaler of numbers for all features, or fit it first and serve it with "
                "--model"
            )
        super().__init__(scaler, exclude, needs_order=True)
        self.estimator.step.check_min_periods(online.min_periods)
        closed = "left" if online.is_left else "right"
        self.settings |= {"closed": closed, "min_periods": online.min_periods}
        self.outlet, self._online = Outlet(self.schema, publish, encode), online

    def check(self, row: Row) -> None:
        self.outlet.require_features(row)

    def read_json(self, decoder: Any, fields: Fields, texts: list[Any]) -> DecodedBatch | None:
        if decoder is not from_json_verbatim or self.outlet.may_have_schema:
            return None
        batch = fields.read_json(texts, keeps_text=True)
        may_fail_check = batch and self.outlet.names and batch.gaps(self.outlet.names).all(0).any()
        return None if may_fail_check else batch

    def apply(self, estimator: Any, batch: DecodedBatch, records: Sequence[Record]) -> None:
        self._use(estimator, batch, records, publishes=True)

    def learn_only(self, estimator: Any, batch: DecodedBatch, records: Sequence[Record]) -> None:
        if records:
            self._use(estimator, batch, records, publishes=False)

    def _use(
        self, estimator: Any, batch: DecodedBatch, records: Sequence[Record], *, publishes: bool
    ) -> None:
        """Publishing is a part of the update, so that a failure in it undoes the learning too."""
        step, table = estimator.step, batch.chunk(self.schema)
        if self._has_deletion(batch, records):
            if len(records) > 1:
                raise DataError("a deletion must go alone")  # The batch is then halved.
            return self._publish(batch, records, {}) if publishes else None
        with self._at_home(estimator, table, records[0].partition), Rollback() as undo:
            scaled = step.learn_transform(table, table, self._online, undo)
            scaled = scaled if isinstance(scaled, Table) else Table.of_block(scaled)
            if publishes:
                self._publish(batch, records, {x: Column(x, scaled.floats(x)) for x in batch.names})
        estimator.state = step

    def _publish(self, batch: DecodedBatch, records: Sequence[Record], outputs: Outputs) -> None:
        values = self.outlet.spliced(batch.text, outputs)
        self.outlet.send(records, values or self.outlet.scaled(self._rows(batch, records), outputs))

    def _rows(self, batch: DecodedBatch, records: Sequence[Record]) -> list[Row]:
        flat = self.outlet.nesting.flat
        return batch.rows or [flat(from_json_verbatim(record.value)) for record in records]

    def _has_deletion(self, batch: DecodedBatch, records: Sequence[Record]) -> bool:
        """Tell whether a change event has a null object where its numbers and its key or its time
        would be. It has nothing to learn or to scale, and belongs to no group."""
        nesting = self.outlet.nesting
        if not nesting.opened:
            return False
        are_blank = np.isnan(batch.numbers).all(axis=1) & batch.gaps(self.schema.keys).any(axis=0)
        blank = (slice(at, at + 1) for at in np.flatnonzero(are_blank).tolist())
        return any(nesting.has_null_object(*self._rows(batch.part(x), records[x])) for x in blank)
