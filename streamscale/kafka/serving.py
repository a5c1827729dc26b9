"""Scaled records or predictions, and a monitor of the input's drift."""

import contextlib
from collections.abc import Hashable, Sequence
from typing import Any, cast

from streamscale.compose.chain.function import ChainFunction
from streamscale.drift.wording import changes, row_name
from streamscale.errors import CellError, DataError, SettingsError, listing, log
from streamscale.files.json.nesting import FlatRecord, has_key
from streamscale.files.json.splicing import with_fields
from streamscale.kafka.connect import is_wrapped
from streamscale.kafka.fields import DecodedBatch, Fields
from streamscale.kafka.modes import Excluded, Mode, learned_schema
from streamscale.kafka.outlet import Outlet, Publish
from streamscale.kafka.records import Record, ValueEncoder
from streamscale.models.classifier import Classifier
from streamscale.models.model import Model
from streamscale.models.predictions import added_by, predictions_of
from streamscale.steps.transformer import Transformer
from streamscale.table.outputs import Outputs, refuse_collisions
from streamscale.table.rows import Row
from streamscale.table.table import Table

DRIFT_WINDOW = 2_000


class Serve(Mode):
    verb = "Published"
    suffix = ".position"  # Not .json, because it is no scaler.
    learns = False
    outlet: Outlet

    def __init__(
        self, estimator: Any, publish: Publish, encode: ValueEncoder, exclude: Excluded
    ) -> None:
        if not isinstance(estimator, Transformer | Model):
            raise SettingsError(f"only a scaler or a model can be served, not {estimator!r}")
        if learned_schema(estimator) is None:
            raise SettingsError(f"this {estimator} has learned nothing, so it cannot be served")
        self._required, self._encodes = frozenset[Hashable](), False
        if isinstance(estimator, Model):
            schema, self._added = estimator.schema, added_by(estimator)
            self._required = frozenset(estimator.required_keys())
        else:
            function = estimator.state.function()
            schema, self._added = function.rewrites, ()
            # If so, results have other names or types than the numbers that they come from.
            self._encodes = bool(schema.categorical) or estimator.checked.makes_categories
            self._encodes |= isinstance(function, ChainFunction) and not function.is_reversible
        super().__init__(estimator, schema, exclude)
        self.settings = {}  # Another model may take over where this one stops.
        self.outlet = Outlet(self.schema, publish, encode)
        scaler = self.estimator.transformer()
        can_drift = isinstance(scaler, Transformer) and len(scaler.state.comparison().names)
        self._monitor = DriftMonitor(scaler) if can_drift else None

    def on_start(self) -> None:
        if isinstance(self.estimator, Classifier):
            log.info("%s", self.estimator.decision.explanation())

    def check(self, row: Row) -> None:
        self.outlet.require_features(row)
        holder = (cast(FlatRecord, row).original["payload"] or {}) if is_wrapped(row) else row
        if taken := [name for name in self._added if has_key(holder, name)]:
            raise DataError(f"it already has a field {listing(taken)}")
        if not (self._required.issubset(row) or self.outlet.nesting.has_null_object(row)):
            self.estimator.refuse_incomplete(row)

    def spliced(self, fields: Fields, texts: list[Any]) -> DecodedBatch | None:
        """Write the results into the bytes of JSON records, or return None if they must be parsed.

        That is so if any of them might fail the `check`, or if a Connect schema may have to change.
        """
        named = self.outlet.nesting.opened.union(self.schema.named_columns)
        if self._encodes or named.intersection(self._added) or self.outlet.may_have_schema:
            return None
        if (batch := fields.read_json(texts, self._added, keeps_text=not self._added)) is None:
            return None
        if batch.gaps(self.outlet.names).all(axis=0).any():
            return None
        if self._required and batch.gaps(self._required).any():
            return None
        chunk, served = batch.chunk(self.schema), None
        with contextlib.suppress(DataError):  # The other path finds the record that is to blame.
            if self._added:
                served = with_fields(texts, self._predictions(chunk))
            else:
                served = self.outlet.spliced(batch.text, self._outputs(chunk))
        if served is None:
            return None
        self._watch(chunk)
        return batch._replace(served=served)

    def apply(self, estimator: Any, batch: DecodedBatch, records: Sequence[Record]) -> None:
        if batch.served:
            self.outlet.send(records, batch.served)
            return
        chunk = batch.chunk(self.schema)
        rewritten = self._predicted if self._added else self._scaled
        self.outlet.send(records, rewritten(chunk, batch.rows))
        self._watch(chunk)

    def _watch(self, chunk: Table) -> None:
        if self._monitor is not None:
            self._monitor.add(chunk)

    def _predictions(self, chunk: Table) -> dict[str, list[Any]]:
        return {name: new.tolist() for name, new in predictions_of(self.estimator, chunk).items()}

    def _outputs(self, chunk: Table) -> Outputs:
        function = self.estimator.state.function()
        return cast(Outputs, function.outputs(function.table_of(chunk)))

    def _scaled(self, chunk: Table, rows: list[Row]) -> list[Any]:
        outputs = self._outputs(chunk)
        if self._encodes:
            refuse_collisions(set().union(*rows), outputs)
        return self.outlet.scaled(rows, outputs)

    def _predicted(self, chunk: Table, rows: list[Row]) -> list[Any]:
        columns = self._predictions(chunk).values()
        # Kafka Connect refuses a value that has anything beside its schema and its payload.
        inside = [f"payload.{name}" for name in self._added]
        served = [
            {**row, **dict(zip(inside if is_wrapped(row) else self._added, added, strict=True))}
            for row, *added in zip(rows, *columns, strict=True)
        ]
        pairs = zip(inside, columns, strict=True)
        return self.outlet.encoded(served, rows, {x: {x: type(column[0])} for x, column in pairs})

    def on_checkpoint(self) -> None:
        if self._monitor is not None:
            self._monitor.compare()


class DriftMonitor:
    """Compares recent records with what the scaler learned, and logs when drift starts or ends."""

    def __init__(self, scaler: Transformer) -> None:
        self._scaler, self._window = scaler, scaler.state.comparison()
        self._rows = self._compared_rows = 0
        self._drifted: set[Hashable] = set()

    def add(self, chunk: Table) -> None:
        """Take in records. Those that the present window has no room for go to the next."""
        start = 0
        while start < chunk.n_rows:
            stop = start + DRIFT_WINDOW - self._rows
            self._add_to_window(chunk.take(slice(start, stop)))
            start = stop

    def _add_to_window(self, chunk: Table) -> None:
        try:
            self._window.add(chunk)
        except CellError as error:
            log.warning(f"the input has drifted in {error.column!r}, too far to measure")
            return
        self._rows += chunk.n_rows
        if self._rows >= DRIFT_WINDOW:
            self.compare()
            self._window, self._rows, self._compared_rows = self._scaler.state.comparison(), 0, 0

    def compare(self) -> None:
        if self._rows == self._compared_rows:
            return
        self._compared_rows = self._rows
        try:
            table = self._window.result().records()
        except DataError:
            log.warning(f"the last {self._rows:,} records have no value in any feature")
            return
        rows = sorted((row for row in table if row["drifted"]), key=lambda row: -row["severity"])
        if not self._drifted.issuperset(names := list(map(row_name, rows))):
            log.warning(
                f"the input has drifted in {listing(names)}, over the last {self._rows:,} "
                f"records. {names[0]!r}: {changes(rows[0])}"
            )
            self._drifted.update(names)
        elif self._drifted and not rows and self._rows >= DRIFT_WINDOW:
            log.info("The input no longer drifts")
            self._drifted.clear()
