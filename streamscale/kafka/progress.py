"""What a run tells its user: fields, skipped records and progress."""

import logging
import math
import time
from collections.abc import Callable

from streamscale.errors import listing
from streamscale.kafka.checkpoints import Checkpoint
from streamscale.kafka.fields import Announcer
from streamscale.kafka.modes import Mode
from streamscale.kafka.records import Record, place_of

_PROGRESS_SECONDS = 10
_MOST_WARNINGS = 5

_log = logging.getLogger("streamscale")


class ProgressLog:
    def __init__(self, mode: Mode, announcer: Announcer) -> None:
        self._mode, self._announcer = mode, announcer
        self._skipped = 0
        self._progress, self._progress_due = "", -math.inf
        self._has_checked_features = False

    def announce_fields(self, checkpoint: Checkpoint) -> None:
        if not (fields := checkpoint.fields).is_named:
            self._announcer.announce(fields.features, fields.ignored, f"in {checkpoint.name}")

    def skipped(self, record: Record, problem: str) -> None:
        self._skipped += 1
        if self._skipped <= _MOST_WARNINGS:
            more = "; further ones are only counted" if self._skipped == _MOST_WARNINGS else ""
            _log.warning(f"skipped {place_of(record)}: {problem}{more}")

    def progress(self, counts: dict[str, int], held: list[Checkpoint], is_last: bool) -> None:
        line = f"{self._mode.verb} {counts['records']:,} records in this run"
        for key in ("bad", "tombstones", "lost"):
            line += f"; {key}: {counts[key]:,}" if counts[key] else ""
        is_due = any(counts.values()) and time.monotonic() >= self._progress_due
        # After a failure nothing is held, and the counts include records that were not saved.
        if held and line != self._progress and (is_due or is_last):
            _log.info(line + self._mode.progress_suffix(held))
            self._progress, self._progress_due = line, time.monotonic() + _PROGRESS_SECONDS

    def warn_of_empty_features(self, read_folder: Callable[[], list[Checkpoint]]) -> None:
        """Look once, as soon as records are saved, because a run may never end."""
        if self._has_checked_features:
            return
        learned = [each.estimator for each in read_folder() if each.counts.records]
        if not learned:
            return
        self._has_checked_features = True
        scalers = [getattr(estimator, "scaler_", estimator) for estimator in learned]
        filled = {
            name
            for scaler in scalers
            if scaler.n_features_in_
            for name in scaler.feature_names_in_[scaler.n_samples_seen_ > 0]
        }
        if empty := [name for name in self._mode.schema.numeric or () if name not in filled]:
            _log.warning(f"so far, no record has had a number in {listing(empty)}")
        elif not filled:
            _log.warning("so far, no record has had a number in a top-level field")
