"""Applies a batch of records to a checkpoint, so that a bad record does not spoil the others."""

import itertools
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from streamscale.errors import CellError, DataError, listing, log
from streamscale.kafka.fields import DecodedBatch
from streamscale.kafka.folder import Checkpoint, Folder
from streamscale.kafka.homes import SplitKeyError
from streamscale.kafka.modes import Mode
from streamscale.kafka.records import (
    RECORD_TIME,
    Record,
    UnpublishedError,
    ValueDecoder,
    WrongFormatError,
    decoded,
    from_json_verbatim,
    place_of,
)
from streamscale.kafka.review import FieldReview
from streamscale.kafka.serving import Serve
from streamscale.table.rows import Row
from streamscale.table.schema import Schema

_SKIP = "pass --skip-bad-records or --dead-letter-topic to go on past such records"
_MOST_WARNINGS = 5
_MOST_BAD_LEAD = 1_000
# A short run may meet just a few bad records by chance. So it may have this many more bad records
# than good ones, if its checkpoints have at least as many good records as bad ones in all.
_TOLERATED_BAD_LEAD = 10


class BadRecordError(DataError):
    """A record stopped the run. All before it in its partition have been used."""

    record: Record


@dataclass
class Batches:
    """Decodes records and hands them to the mode. A bad one is skipped, or stops the batch."""

    mode: Mode
    decoder: ValueDecoder
    folder: Folder
    review: FieldReview
    skips: bool
    accepts_mostly_bad: bool
    on_bad_record: Callable[[Record, str], None] | None
    n_skipped: int = 0

    def serve_together(
        self, checkpoint: Checkpoint, batches: dict[str, list[Record]]
    ) -> dict[str, DecodedBatch]:
        """Return each checkpoint's batch ready to publish, or nothing if some record needs care.

        All partitions are served alike, and each of them may have only a few records.
        """
        if not isinstance(self.mode, Serve) or self.decoder is not from_json_verbatim:
            return {}
        texts = [[x.value for x in batch if x.value is not None] for batch in batches.values()]
        if (whole := self.mode.spliced(checkpoint.fields, [*itertools.chain(*texts)])) is None:
            return {}
        ends = itertools.pairwise(itertools.accumulate(map(len, texts), initial=0))
        return {name: whole.part(slice(*own)) for name, own in zip(batches, ends, strict=True)}

    def use(
        self, checkpoint: Checkpoint, records: list[Record], batch: DecodedBatch | None
    ) -> None:
        """Use records, none of which is a tombstone, in order. Their `batch` may be ready."""
        if not records:
            return
        if batch is None and not checkpoint.fields.features and len(records) > 1:
            self._use_one_by_one(checkpoint, records[:1])  # The kernel needs the features.
            records = records[1:]
        if batch is None and not self._awaits_keys(checkpoint):
            texts = [record.value for record in records]
            batch = self.mode.read_json(self.decoder, checkpoint.fields, texts)
        if batch is None:
            self._use_one_by_one(checkpoint, records)
        else:
            self._apply(checkpoint, batch, records)

    def settle(self, ending: list[Checkpoint], held: list[Checkpoint], run: Counter[str]) -> None:
        """Let checkpoints pass their last bad records, unless most records of the run were bad."""
        all_runs = sum((each.counts for each in held), Counter[str]())
        tolerated = _TOLERATED_BAD_LEAD if all_runs["records"] >= all_runs["bad"] else 0
        is_mostly_bad = run["bad"] > run["records"] + tolerated
        for checkpoint in ending:
            if checkpoint.bad_lead and is_mostly_bad:
                share = f"{run['bad']:,} of this run's {run['bad'] + run['records']:,} records"
                raise self._mostly_bad(f"{share} are bad", checkpoint)
            checkpoint.bad_lead = 0

    def _awaits_keys(self, checkpoint: Checkpoint) -> bool:
        """Tell whether no record has been learned yet, and there are keys to group by. The first
        record must have every key, which catches a misspelled name. Later ones may lack them."""
        return self.mode.learns and bool(self.mode.schema.keys) and not checkpoint.counts["records"]

    def _use_one_by_one(self, checkpoint: Checkpoint, records: list[Record]) -> None:
        fields = checkpoint.fields
        waiting: list[tuple[Record, Row]] = []
        for record in records:
            try:
                row = fields.nesting.flat(decoded(record, self.decoder))
                numeric, other = fields.new_in(row, self.review.numeric)
                self.mode.check(row)
                is_first = self._awaits_keys(checkpoint)
                if is_first and not fields.nesting.has_null_object(row):
                    _refuse_absent_keys(row, fields.schema)
            except DataError as error:
                self._use_rows(checkpoint, waiting)
                self._refuse(checkpoint, record, error)
                continue
            if numeric or other or is_first:
                self._use_rows(checkpoint, waiting)
                self._use_alone(checkpoint, record, row, numeric, other)
            else:
                waiting.append((record, row))
        self._use_rows(checkpoint, waiting)

    def _use_rows(self, checkpoint: Checkpoint, waiting: list[tuple[Record, Row]]) -> None:
        """Use parsed records that have no new field, and empty the list."""
        if not waiting:
            return
        records, rows = map(list, zip(*waiting, strict=True))
        waiting.clear()
        batch, errors = checkpoint.fields.read_rows(rows, checkpoint.fields.features)
        for before, stop in itertools.pairwise([-1, *errors, len(rows)]):
            if good := records[before + 1 : stop]:
                self._apply(checkpoint, batch.part(slice(before + 1, stop)), good)
            if stop in errors:
                self._refuse(checkpoint, records[stop], errors[stop])

    def _use_alone(
        self, checkpoint: Checkpoint, record: Record, row: Row, numeric: list[str], other: list[str]
    ) -> None:
        """Use a record that has new fields. If it is refused, it leaves none of them behind."""
        fields, place = checkpoint.fields, place_of(record)
        batch, errors = fields.read_rows([row], fields.names_with(row, numeric), other)
        if errors:
            self._refuse(checkpoint, record, errors[0])
        elif problem := self.review.conflict(numeric, {}, place):
            raise _stop_at(record, problem)
        elif self._apply(checkpoint, batch, [record]):
            fields.add(numeric, other, row, place)
            checkpoint.empty.difference_update(other)
            self.review.add(numeric, dict.fromkeys(other, place), place)

    def _apply(self, checkpoint: Checkpoint, batch: DecodedBatch, records: list[Record]) -> bool:
        """Apply the good records, halving to find the others. Tell whether the checkpoint has
        taken in all of them, which it does with one that is only too large to publish."""
        if self.mode.schema.time == RECORD_TIME:
            batch = batch.with_record_times(records)
        try:
            self.mode.apply(checkpoint.estimator, batch, records)
        except UnpublishedError as error:
            done = next(at for at, record in enumerate(records) if record is error.record)
            sent, refused = slice(done), slice(done, done + 1)
            self.mode.learn_only(checkpoint.estimator, batch.part(sent), records[sent])
            _count_good(checkpoint, batch.part(sent))
            self._refuse(checkpoint, records[done], error)
            # On a replay the broker may take it, and the later records must get the same values.
            self.mode.learn_only(checkpoint.estimator, batch.part(refused), records[refused])
            if rest := records[done + 1 :]:
                self._apply(checkpoint, batch.part(slice(done + 1, None)), rest)
            return self.mode.learns
        except DataError as error:
            problem = error
            if isinstance(error, CellError):
                name = self.mode.schema.target if error.column is None else error.column
                field = "" if name is None else f"field {name!r}: "
                problem = DataError(field + error.problem)
        else:
            _count_good(checkpoint, batch)
            return True
        if len(records) == 1:
            self._refuse(checkpoint, records[0], problem)
        else:
            half = len(records) // 2
            self._apply(checkpoint, batch.part(slice(half)), records[:half])
            self._apply(checkpoint, batch.part(slice(half, None)), records[half:])
        return False

    def _refuse(self, checkpoint: Checkpoint, record: Record, error: DataError) -> None:
        problem = str(error)
        if isinstance(error, SplitKeyError):
            raise _stop_at(record, problem) from None
        if not self.skips and not self.accepts_mostly_bad:
            advice = "" if isinstance(error, WrongFormatError) else f"; {_SKIP}"
            raise _stop_at(record, problem.rstrip(".") + advice) from None
        if self.on_bad_record is not None:
            self.on_bad_record(record, problem)
        self.n_skipped += 1
        if self.n_skipped <= _MOST_WARNINGS:
            more = "; further ones are only counted" if self.n_skipped == _MOST_WARNINGS else ""
            log.warning(f"skipped {place_of(record)}: {problem}{more}")
        checkpoint.counts["bad"] += 1
        if not self.accepts_mostly_bad:
            if not checkpoint.bad_lead:
                checkpoint.first_skipped = f"{place_of(record)}: {problem.rstrip('.')}"
            checkpoint.bad_lead += 1
            if checkpoint.bad_lead >= _MOST_BAD_LEAD:
                raise self._mostly_bad(f"most records up to {place_of(record)} are bad", checkpoint)

    def _mostly_bad(self, finding: str, checkpoint: Checkpoint) -> DataError:
        passed = sum(each.counts["bad"] for each in self.folder.read_all(is_whole=False))
        earlier = f", with a new --state-dir if you also want the {passed:,} skipped earlier"
        return DataError(
            f"{finding}, starting at {checkpoint.first_skipped}. The checkpoint is still before "
            f"that record, so correct the cause and run again{earlier if passed else ''}. If so "
            "many are bad indeed, pass --accept-mostly-bad to skip them"
        )


def _count_good(checkpoint: Checkpoint, batch: DecodedBatch) -> None:
    checkpoint.counts["records"] += len(batch.numbers)
    checkpoint.bad_lead = max(checkpoint.bad_lead - len(batch.numbers), 0)
    checkpoint.non_booleans.update(batch.non_booleans(checkpoint.non_booleans))
    if checkpoint.empty:
        checkpoint.empty -= batch.filled()


def _refuse_absent_keys(row: Row, schema: Schema) -> None:
    if absent := [key for key in schema.group_keys if key not in row]:
        raise DataError(f"it has no key {listing(absent)} to group by, only {listing(row)}")
    if schema.time not in (None, RECORD_TIME, *row):
        raise DataError(
            f"it has no field {schema.time!r} for its time, only {listing(row)} and its own "
            f"timestamp, {RECORD_TIME!r}"
        )


def _stop_at(record: Record, problem: str) -> BadRecordError:
    error = BadRecordError(f"{place_of(record)}: {problem}")
    error.record = record
    return error
