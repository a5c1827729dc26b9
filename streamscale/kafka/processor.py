"""Batching and checkpoints for any log whose records have a partition, an offset and a value."""

import contextlib
import copy
import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Self

from streamscale import settings
from streamscale.errors import SettingsError, log
from streamscale.jobs.common import loaded, names_of
from streamscale.jobs.merge import without_booleans
from streamscale.kafka import records as formats
from streamscale.kafka.batches import BadRecordError, Batches
from streamscale.kafka.fields import DecodedBatch
from streamscale.kafka.folder import ANY_ID, COUNTS, Checkpoint, Folder
from streamscale.kafka.modes import Learn, Mode, Train
from streamscale.kafka.online import LearnAndPublish
from streamscale.kafka.outlet import Publish
from streamscale.kafka.records import LAST_OFFSET, Record, ValueDecoder, ValueEncoder
from streamscale.kafka.review import FieldReview
from streamscale.kafka.serving import Serve
from streamscale.scalers.online import checked_online
from streamscale.steps.merging import merge
from streamscale.steps.transformer import Transformer
from streamscale.stores.base import PathLike

_BATCH_BYTES = 1 << 24
_CHECKPOINT_SECONDS = 5.0
# By default, the time between checkpoints is at least this many times theirs.
_WORK_PER_SAVING = 15
_PROGRESS_SECONDS = 10


class Processor:
    """Learns, trains or serves in micro-batches, and keeps checkpoints in `state_dir`.

    Use it in a `with` block. Ask `start` where to read each partition, and `add` its records in
    order. A record from before that offset is ignored, so reading too much does no harm.

    Parameters
    ----------
    estimator : A scaler or a model, or the path of a saved one. It is never changed.
    topic : The log's name. A checkpoint of another `topic` or `topic_id` is refused.
    target : The field to predict, to train a `ScaledClassifier` or a `ScaledRegressor`.
    exclude : Fields to leave out. To name the features, give the scaler `columns`.
    publish : Called with each record and its new value. A fitted estimator is then served, and a
        new scaler scales each record as it learns it.
    closed, min_periods : For such a new scaler, the arguments of `learn_transform`.
    flush : Called before each checkpoint, to wait until all that was published is safe.
    skip_bad_records : Skip and count bad records. Otherwise the first raises `DataError`.
    on_bad_record : Called with each bad record and its problem. It is then skipped.
    accept_mostly_bad : Skip bad records even where most are bad, which otherwise is an error.
    decoder : Turns a value into a dict, or raises `ValueError`. The default reads JSON.
    encoder : Turns a dict into a value to publish. The default writes JSON.
    batch_size, batch_seconds : A batch ends at this many records, or at this age.
    checkpoint_seconds : The time between checkpoints. By default it is 5 seconds, or longer if
        writing them is slow.
    """

    def __init__(
        self,
        estimator: Any,
        state_dir: PathLike,
        *,
        topic: str = "",
        topic_id: str | None = None,
        target: str | None = None,
        exclude: Sequence[str] | str | None = None,
        publish: Publish | None = None,
        closed: str = "right",
        min_periods: int = 2,
        flush: Callable[[], None] | None = None,
        skip_bad_records: bool = False,
        on_bad_record: Callable[[Record, str], None] | None = None,
        accept_mostly_bad: bool = False,
        decoder: ValueDecoder | None = None,
        encoder: ValueEncoder | None = None,
        batch_size: int = 25_000,
        batch_seconds: float = 0.5,
        checkpoint_seconds: float | None = None,
    ) -> None:
        estimator, left_out = loaded(estimator), names_of(exclude) or ()
        if publish is not None and target is not None:
            raise SettingsError("give --target to train or --output-topic to serve, not both")
        online, encode = checked_online(closed, min_periods), encoder or formats.to_json
        if publish is not None and isinstance(estimator, Transformer) and not estimator.is_fitted:
            self._mode: Mode = LearnAndPublish(estimator, publish, encode, left_out, online)
        elif online != checked_online():
            raise SettingsError("closed and min_periods apply only to a new scaler that publishes")
        elif publish is not None:
            self._mode = Serve(estimator, publish, encode, left_out)
        elif target is not None:
            self._mode = Train(estimator, target, left_out)
        else:
            self._mode = Learn(estimator, left_out)
        is_id = isinstance(topic_id, str | None) or topic_id is ANY_ID
        if not (isinstance(topic, str) and is_id):
            raise SettingsError(f"topic and topic_id must be text, got {topic!r} and {topic_id!r}")
        self._batch_size = settings.whole("batch_size", batch_size, 1)
        self._batch_seconds = settings.non_negative("batch_seconds", batch_seconds)
        self._checkpoint_seconds, self._stretch = _CHECKPOINT_SECONDS, _WORK_PER_SAVING
        if checkpoint_seconds is not None:
            seconds = settings.non_negative("checkpoint_seconds", checkpoint_seconds)
            self._checkpoint_seconds, self._stretch = seconds, 0
        skips = settings.flag("skip_bad_records", skip_bad_records) or on_bad_record is not None
        accepts = settings.flag("accept_mostly_bad", accept_mostly_bad)
        if decoder is None:
            rewrites = publish is not None and encoder is None
            decoder = formats.from_json_verbatim if rewrites else formats.from_json
        self._progress, self._progress_due = "", -math.inf
        self._folder, self._flush = Folder(state_dir, self._mode, topic, topic_id), flush
        self._review = FieldReview(self._mode.schema, self._folder)
        parts = self._mode, decoder, self._folder, self._review
        self._batches = Batches(*parts, skips, accepts, on_bad_record)
        self._files: set[str] | None = None  # The folder's checkpoints. None outside `with`.
        self._open: dict[int, Checkpoint] = {}
        self._next: dict[int, int] = {}  # The offset after the waiting records, or else -1.
        self._saved: dict[int, int] = {}
        self._waiting: list[Record] = []
        self._counts: Counter[str] = Counter()
        self._bytes = 0
        self._batch_due = self._checkpoint_due = math.inf
        self._has_failed = False

    def __enter__(self) -> Self:
        found = self._folder.read_all()
        if isinstance(self._mode, Learn):
            self._folder.refuse_other_files()
        for checkpoint in found:
            self._review.opened(checkpoint)
            self._mode.on_open(checkpoint.estimator, checkpoint.offsets)
        self._lock = self._folder.lock_for_training() if self._mode.is_exclusive else None
        self._files = {checkpoint.name for checkpoint in found}
        self._mode.on_start()
        self._checkpoint_due = time.monotonic() + self._checkpoint_seconds
        self._has_failed = False
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        try:
            if error is None:
                self._settle(self._open)
        finally:
            try:
                self._save(is_last=True)
            finally:
                self._open, self._next, self._waiting = {}, {}, []
                self._files = None
                if self._lock is not None:
                    self._lock.close()
        if error is None and self._mode.learns:
            self._review.check_folder(is_last=True)

    @property
    def counts(self) -> dict[str, int]:
        """This run's counts: `records` that were used, `bad` records and `tombstones` that were
        skipped, and offsets that were `lost` to retention."""
        return {key: self._counts[key] for key in COUNTS}

    def start(self, partition: int) -> int | None:
        """Take on a partition, and return the offset to read from, or None for its beginning."""
        if self._has_failed:  # Or the records that were dropped would be passed over.
            raise SettingsError("this Processor has stopped at an error; start a new `with` block")
        if self._files is None:
            raise SettingsError("use a Processor inside `with`, which opens its state folder")
        if partition not in self._open:
            name = self._mode.file_for(settings.whole("partition", partition, 0))
            self._mode.check_partitions(len(self._files | {name}))
            shared = [checkpoint for checkpoint in self._open.values() if checkpoint.name == name]
            checkpoint = shared[0] if shared else self._folder.open(name)
            self._review.opened(checkpoint)
            self._mode.on_open(checkpoint.estimator, [partition])
            self._files.add(name)
            self._open[partition] = checkpoint
            self._next[partition] = checkpoint.offsets.get(partition, -1)
        return None if self._next[partition] < 0 else self._next[partition]

    def add(self, record: Record) -> None:
        """Take a record, and end the batch or write checkpoints if that is due."""
        partition, offset, value = record.partition, record.offset, record.value
        if type(offset) is not int or not 0 <= offset <= LAST_OFFSET:
            offset = settings.whole("a record's offset", offset, 0, LAST_OFFSET)
        if partition not in self._next:
            self.start(partition)
        if offset >= self._next[partition]:
            self._next[partition] = offset + 1
            if not self._waiting:
                self._batch_due = time.monotonic() + self._batch_seconds
            self._waiting.append(record)
            if type(value) is bytes:
                self._bytes += len(value)
        if len(self._waiting) >= self._batch_size or self._bytes >= _BATCH_BYTES:
            self._use_waiting()
        self.tick()

    def tick(self) -> None:
        """End the batch or write checkpoints if that is due. Call it while no records arrive."""
        now = time.monotonic()
        if now >= self._checkpoint_due:
            self.checkpoint()
        elif now >= self._batch_due:
            self._use_waiting()

    def checkpoint(self) -> None:
        """Process the records of the open batch, and write the checkpoints now."""
        self._use_waiting()
        self._save()

    def release(self, partitions: Iterable[int]) -> None:
        """Write the checkpoints, and give up these partitions to another reader."""
        partitions = self._open.keys() & partitions
        self._settle(partitions)
        self._save()
        self.discard(partitions)

    def result(self) -> Any:
        """Return the model, or the merged scaler of all partitions, as the folder has it now."""
        checkpoints = self._folder.read_all()
        learned = [checkpoint.estimator for checkpoint in checkpoints]
        if not learned or not self._mode.learns:
            return copy.deepcopy(self._mode.estimator)
        if not isinstance(learned[0], Transformer):
            return learned[0]
        for checkpoint in checkpoints:  # Other consumers may have met the same keys.
            self._mode.on_open(checkpoint.estimator, checkpoint.offsets)
        features = [(one.estimator.schema.named_features, one.booleans()) for one in checkpoints]
        non_booleans = {name for names, booleans in features for name in {*names} - {*booleans}}
        return without_booleans(learned[0] if len(learned) == 1 else merge(learned), non_booleans)

    def _held(self) -> list[Checkpoint]:
        return list({each.name: each for each in self._open.values()}.values())

    def _settle(self, partitions: Iterable[int]) -> None:
        self._use_waiting()
        with self._discarding_on_error():
            self._batches.settle([self._open[p] for p in partitions], self._held(), self._counts)

    def discard(self, partitions: Iterable[int]) -> None:
        """Give up partitions without saving them."""
        for partition in partitions:
            for kept in (self._open, self._next, self._saved):
                kept.pop(partition, None)
        self._waiting = [record for record in self._waiting if record.partition in self._open]

    def _use_waiting(self) -> None:
        with self._discarding_on_error():
            batches: defaultdict[str, list[Record]] = defaultdict(list)
            for record in self._waiting:
                batches[self._open[record.partition].name].append(record)
            self._waiting, self._bytes, self._batch_due = [], 0, math.inf
            ready = self._batches.serve_together(self._held()[0], batches) if batches else {}
            outcomes = [self._use(batch, ready.get(name)) for name, batch in batches.items()]
            stops = list(filter(None, outcomes))
            for partition, offset in self._next.items():
                if offset >= 0:
                    self._open[partition].offsets[partition] = offset
        if stops:
            self._next, self._has_failed = {}, True
            raise stops[0]

    @contextlib.contextmanager
    def _discarding_on_error(self) -> Iterator[None]:
        """After an error it is unknown how much was learned or sent, so nothing may be saved."""
        try:
            yield
        except BaseException:
            self._has_failed = True
            self.discard(list(self._open))
            raise

    def _use(self, batch: list[Record], ready: DecodedBatch | None) -> BadRecordError | None:
        checkpoint, stop = self._open[batch[0].partition], None
        before = checkpoint.counts.copy()
        live = [record for record in batch if record.value is not None]
        checkpoint.counts["tombstones"] += len(batch) - len(live)
        try:
            with self._around_tombstones(batch):
                self._batches.use(checkpoint, live, ready)
        except BadRecordError as error:
            stop = error  # The bad record and those after it are left for the next run.
            for record in reversed(batch):
                self._next[record.partition] = int(record.offset)
                checkpoint.counts["tombstones"] -= record.value is None
                if record is error.record:
                    break
        self._counts += checkpoint.counts - before
        return stop

    def _around_tombstones(self, batch: list[Record]) -> contextlib.AbstractContextManager[None]:
        """Return the context in which the other records of a batch are used."""
        return contextlib.nullcontext()

    def _save(self, is_last: bool = False) -> None:
        checkpoints = self._held()
        if checkpoints and self._flush is not None:
            with self._discarding_on_error():
                self._flush()
        self._saved, started = {}, time.monotonic()
        for checkpoint in checkpoints:
            if not checkpoint.bad_lead:
                self._folder.save(checkpoint)
                self._saved |= {p: at for p, at in checkpoint.offsets.items() if p in self._open}
        self._mode.on_checkpoint()
        self._log_progress(checkpoints, is_last)
        if self._mode.learns and self._counts["records"] and not is_last:
            self._review.check_folder(is_last=False)
        now = time.monotonic()
        self._checkpoint_due = now + max(self._checkpoint_seconds, self._stretch * (now - started))

    def _log_progress(self, held: list[Checkpoint], is_last: bool) -> None:
        counts = self.counts
        line = f"{self._mode.verb} {counts['records']:,} records in this run"
        for key in ("bad", "tombstones", "lost"):
            line += f"; {key}: {counts[key]:,}" if counts[key] else ""
        is_due = any(counts.values()) and time.monotonic() >= self._progress_due
        # After a failure nothing is held, and the counts include records that were not saved.
        if held and line != self._progress and (is_due or is_last):
            scores = self._mode.scores_of(held[0].estimator) if held[0].counts["records"] else ""
            log.info(line + scores)
            self._progress, self._progress_due = line, time.monotonic() + _PROGRESS_SECONDS


class GroupProcessor(Processor):
    """What a member of a consumer group needs of a processor, beyond its public methods."""

    @property
    def is_exclusive(self) -> bool:
        """Whether this processor must have every partition."""
        return self._mode.is_exclusive

    @property
    def saved_offsets(self) -> dict[int, int]:
        """The offsets in the checkpoints. Each round of saving makes a new dict."""
        return self._saved

    @property
    def room(self) -> tuple[int, int]:
        """How many more records, and how many more bytes, the present batch takes."""
        return self._batch_size - len(self._waiting), _BATCH_BYTES - self._bytes

    def add_all(self, records: list[Record]) -> None:
        """Do what `add` does, at a fraction of its cost, for records of started partitions that
        fit into the `room`."""
        following, waiting = self._next, self._waiting
        if records and not waiting:
            self._batch_due = time.monotonic() + self._batch_seconds
        for record in records:
            if record.offset >= following[record.partition]:
                following[record.partition] = record.offset + 1
                waiting.append(record)
        self._bytes += sum([len(record.value) for record in records if record.value])
        if min(self.room) <= 0:
            self._use_waiting()

    def prepare(self, n_partitions: int, output_topic: str | None) -> None:
        """Check the topic's size, and tie the checkpoints to the topic that is served to."""
        self._mode.check_partitions(n_partitions)
        if output_topic is not None:
            self._mode.settings["output_topic"] = output_topic

    @contextlib.contextmanager
    def _around_tombstones(self, batch: list[Record]) -> Iterator[None]:
        """Serve tombstones too, each in its turn. A user's own `publish` does not expect them."""
        if (outlet := self._mode.outlet) is None:
            yield
            return
        outlet.hold_tombstones(record for record in batch if record.value is None)
        try:
            yield
        except BadRecordError as error:
            outlet.forward_tombstones(error.record.offset)
            raise
        outlet.forward_tombstones(math.inf)

    def skip_to(self, partition: int, offset: int) -> None:
        """Note that the partition has no more records before `offset`."""
        self._next[partition] = max(self._next[partition], offset)

    def accept_loss(self, partition: int, offset: int) -> None:
        """Count the unread records before `offset` as lost, and go on from there."""
        self._use_waiting()
        lost = offset - self._next[partition]
        self._open[partition].counts["lost"] += lost
        self._counts["lost"] += lost
        self._next[partition] = self._open[partition].offsets[partition] = offset
