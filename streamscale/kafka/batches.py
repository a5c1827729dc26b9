"""One batch into one checkpoint, so that a bad record costs no other."""

from collections.abc import Callable
from typing import Any

import numpy as np

from streamscale.errors import CellError, DataError
from streamscale.kafka import fastjson
from streamscale.kafka.checkpoints import Checkpoint
from streamscale.kafka.fields import Announcer, DecodedBatch
from streamscale.kafka.modes import Mode
from streamscale.kafka.records import Decoder, Record, decoded, from_json, place_of

_SKIP = "pass --skip-bad-records or --dead-letter-topic to go on past such records"


class BadRecordError(DataError):
    """A record stopped the run. All before it in its partition have been used."""

    record: Record


class Batches:
    """`reject` is told of each bad record. Without it, the first one stops the batch."""

    def __init__(
        self, mode: Mode, decoder: Decoder, reject: Callable[[Record, str], None] | None
    ) -> None:
        self._mode, self._decoder, self._reject = mode, decoder, reject
        self.announcer = Announcer()

    def use(self, checkpoint: Checkpoint, records: list[Record]) -> None:
        """Use records, none of which is a tombstone, in their order."""
        if not checkpoint.fields.features and len(records) > 1:
            self._use_in_turn(checkpoint, records[:1])  # The fast path needs the features.
            records = records[1:]
        batch = None
        if self._decoder is from_json and self._mode.learns:
            values = [record.value for record in records]
            batch = fastjson.read_batch(values, checkpoint.fields)
        if batch is None:
            self._use_in_turn(checkpoint, records)
        else:
            self._apply(checkpoint, batch, records)

    def _use_in_turn(self, checkpoint: Checkpoint, records: list[Record]) -> None:
        fields = checkpoint.fields
        waiting: list[tuple[Record, list[float], Any]] = []

        def apply_waiting(names: list[str]) -> bool:
            if not waiting:
                return True
            taken, numbers, rows = map(list, zip(*waiting, strict=True))
            waiting.clear()
            cells = {name: [row.get(name) for row in rows] for name in fields.schema.verbatim}
            batch = DecodedBatch(names, np.array(numbers), cells, rows)
            return self._apply(checkpoint, batch, taken)

        for record in records:
            try:
                row = decoded(record, self._decoder)
                numeric, other = fields.new_in(row)
                names = fields.features + numeric if numeric else fields.features
                entry = record, fields.numbers(row, names), row
                self._mode.check(row)
            except DataError as error:
                apply_waiting(fields.features)
                self._refuse(checkpoint, record, str(error))
                continue
            if not numeric and not other:
                waiting.append(entry)
                continue
            # It goes alone, so that a record that is refused leaves no new field behind.
            apply_waiting(fields.features)
            if self._reject is None:
                _refuse_change_of_kind(record, numeric, fields.ignored)
            waiting.append(entry)
            if apply_waiting(names):
                fields.add(numeric, other, place_of(record))
                self.announcer.announce(numeric, other, f"from {place_of(record)}")
        apply_waiting(fields.features)

    def _apply(self, checkpoint: Checkpoint, batch: DecodedBatch, records: list[Record]) -> bool:
        """Apply the good records, halving to find the others, and tell whether all were good."""
        try:
            self._mode.apply(checkpoint.estimator, batch, records)
        except DataError as error:
            problem = str(error)
            if isinstance(error, CellError):
                name = self._mode.schema.target if error.column is None else error.column
                problem = error.problem if name is None else f"field {name!r}: {error.problem}"
        else:
            checkpoint.counts.records += len(records)
            return True
        if len(records) == 1:
            self._refuse(checkpoint, records[0], problem)
        else:
            half = len(records) // 2
            self._apply(checkpoint, batch.part(slice(half)), records[:half])
            self._apply(checkpoint, batch.part(slice(half, None)), records[half:])
        return False

    def _refuse(self, checkpoint: Checkpoint, record: Record, problem: str) -> None:
        if self._reject is None:
            raise _stop_at(record, f"{problem.rstrip('.')}; {_SKIP}") from None
        self._reject(record, problem)
        checkpoint.counts.bad += 1


def _refuse_change_of_kind(record: Record, numeric: list[str], ignored: dict[str, str]) -> None:
    for name in numeric:
        if name in ignored:
            raise _stop_at(
                record,
                f"field {name!r} is a number here, but was not at {ignored[name]}; pass "
                "--skip-bad-records to count the earlier values as missing, or start a new "
                "--state-dir with --columns or --exclude",
            )


def _stop_at(record: Record, problem: str) -> BadRecordError:
    error = BadRecordError(f"{place_of(record)}: {problem}")
    error.record = record
    return error
