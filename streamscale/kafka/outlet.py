"""Puts results into their records, and publishes those in order with the tombstones."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from streamscale.containers.dicts import with_outputs
from streamscale.errors import DataError, listing
from streamscale.files.json.nesting import Nesting
from streamscale.files.json.splicing import RecordText, Splice
from streamscale.kafka.client import BrokerError
from streamscale.kafka.connect import ServedTypes, described, is_wrapped
from streamscale.kafka.records import Record, UnpublishedError, ValueEncoder, place_of
from streamscale.table.crossed import CrossedCells
from streamscale.table.outputs import CategoryColumn, Column, Output, Outputs, parts_of
from streamscale.table.rows import Row
from streamscale.table.schema import Schema

Publish = Callable[[Record, Any], None]


class Outlet:
    def __init__(self, schema: Schema, publish: Publish, encode: ValueEncoder) -> None:
        self._features, self._publish, self._encode = schema.named_features, publish, encode
        self.names, self.nesting = frozenset(self._features), Nesting(schema.named_columns)
        self.may_have_schema = "payload" in self.nesting.opened  # Kafka Connect's, to rewrite.
        self._tombstones: deque[Record] = deque()  # These wait for the records before them.

    def require_features(self, row: Row) -> None:
        # In a change event for a deletion, the object that holds the features is null.
        if self.names and self.names.isdisjoint(row) and not self.nesting.has_null_object(row):
            raise DataError(f"it has none of the features, {listing(self._features)}")

    def spliced(self, text: RecordText | None, outputs: Outputs) -> list[bytes] | None:
        """Return what `scaled` would, without parsing, or None if the records must be parsed."""
        if text is None or self.may_have_schema:
            return None
        results = {str(x): new.matrix()[:, 0] for x, new in outputs.items() if new.names == [x]}
        splice = Splice.of(text, results) if len(results) == len(outputs) else None
        return splice and bytes(splice.text()).splitlines()

    def scaled(self, flat: list[Row], outputs: Outputs) -> list[Any]:
        """Return the values of records in which each output stands where its input stood."""
        changes = {name: _types_of(new) for name, new in outputs.items() if self.may_have_schema}
        return self.encoded(with_outputs(flat, outputs, for_json=True), flat, changes)

    def encoded(self, changed: Sequence[Row], flat: list[Row], changes: ServedTypes) -> list[Any]:
        rows = list(map(self.nesting.nested, changed, flat))
        if self.may_have_schema:
            opened = Nesting(changes).opened
            for new, old in zip(rows, flat, strict=True):
                if is_wrapped(old) and (schema := new["schema"]):
                    new["schema"] = described(schema, new["payload"], "payload", changes, opened)
        return list(map(self._encode, rows))

    def send(self, records: Sequence[Record], values: Sequence[Any]) -> None:
        for record, value in zip(records, values, strict=True):
            if self._tombstones:
                self.forward_tombstones(record.offset)
            self._publish(record, value)

    def hold_tombstones(self, records: Iterable[Record]) -> None:
        self._tombstones = deque(records)

    def forward_tombstones(self, before: float) -> None:
        while self._tombstones and self._tombstones[0].offset < before:
            tombstone = self._tombstones.popleft()
            try:
                self._publish(tombstone, None)
            except UnpublishedError as error:
                # It is not skipped as a bad record, because the output would then keep what was
                # deleted from the input.
                raise BrokerError(
                    f"{place_of(tombstone)}: cannot forward this tombstone: {error}"
                ) from None


def _types_of(output: Output) -> dict[Any, type]:
    types: dict[Any, type] = {}
    for part in parts_of(output):
        if isinstance(part, Column):
            types[part.name] = type(part.values.item(0))
        else:
            is_text = isinstance(part, CategoryColumn) and isinstance(part.cells, CrossedCells)
            types |= dict.fromkeys(part.names, str if is_text else int)
    return types
