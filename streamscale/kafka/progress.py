"""What a run tells its user: fields, skipped records and progress."""

import math
import time
from collections.abc import Hashable, Iterable, Iterator
from itertools import compress

from streamscale.errors import listing, log
from streamscale.kafka.fields import Fields
from streamscale.kafka.folder import Checkpoint, Folder
from streamscale.kafka.modes import Mode
from streamscale.kafka.records import Record, place_of
from streamscale.transformers.base import Transformer
from streamscale.transformers.state import learned_by

_PROGRESS_SECONDS = 10
_MOST_WARNINGS = 5


class ProgressLog:
    def __init__(self, mode: Mode) -> None:
        self._mode = mode
        self._features: set[str] = set()
        self._ignored: set[str] = set()
        self._skipped = 0
        self._progress, self._progress_due = "", -math.inf
        self._has_checked_features = False

    def opened(self, checkpoint: Checkpoint) -> None:
        if not (fields := checkpoint.fields).is_named:
            self.new_fields(fields, fields.features, fields.ignored, f"in {checkpoint.name}")

    def new_fields(
        self, fields: Fields, features: Iterable[str], ignored: Iterable[str], place: str
    ) -> None:
        """Tell the user once of each field, however many checkpoints meet it."""
        were_mixed = self._features & self._ignored
        takes_text = fields.schema.takes_text
        for names, known, what in (
            (features, self._features, "Features"),
            (ignored, self._ignored, "Text" if takes_text else "Ignoring non-numeric fields"),
        ):
            if new := [name for name in names if name not in known]:
                log.info(f"{what} ({place}): {listing(new, 40)}")
                if known is self._ignored and not known and not takes_text:
                    log.info(
                        "To use such fields, start with a new --state-dir. Name quoted numbers "
                        "and nested fields (such as after.total) in --columns, and encode text "
                        "with --method onehot"
                    )
                known.update(new)
        if mixed := (self._features & self._ignored) - were_mixed:
            log.warning(
                f"{listing(sorted(mixed, key=str))}: some records have a number here and "
                "some do not. Those before a partition's first number count as missing; "
                "name the features with --columns to have them refused"
            )

    def skipped(self, record: Record, problem: str) -> None:
        self._skipped += 1
        if self._skipped <= _MOST_WARNINGS:
            more = "; further ones are only counted" if self._skipped == _MOST_WARNINGS else ""
            log.warning(f"skipped {place_of(record)}: {problem}{more}")

    def progress(self, counts: dict[str, int], held: list[Checkpoint], is_last: bool) -> None:
        line = f"{self._mode.verb} {counts['records']:,} records in this run"
        for key in ("bad", "tombstones", "lost"):
            line += f"; {key}: {counts[key]:,}" if counts[key] else ""
        is_due = any(counts.values()) and time.monotonic() >= self._progress_due
        # After a failure nothing is held, and the counts include records that were not saved.
        if held and line != self._progress and (is_due or is_last):
            scores = self._mode.scores_of(held[0].estimator) if held[0].counts["records"] else ""
            log.info(line + scores)
            self._progress, self._progress_due = line, time.monotonic() + _PROGRESS_SECONDS

    def warn_of_empty_features(self, folder: Folder) -> None:
        """Look once, as soon as records are saved, because a run may never end."""
        if self._has_checked_features:
            return
        learned = [each.estimator for each in folder.read_all() if each.counts["records"]]
        if not learned:
            return
        self._has_checked_features = True
        scalers = [getattr(estimator, "scaler_", estimator) for estimator in learned]
        filled = {name for scaler in scalers for name in _with_values(scaler)}
        what = "a value" if self._mode.schema.has_categories else "a number"
        if empty := [name for name in self._mode.schema.named_features if name not in filled]:
            log.warning(f"so far, no record has had {what} in {listing(empty)}")
        elif not filled:
            log.warning(
                f"so far, no record has had {what} in a top-level field; "
                "name nested ones with dots, as in --columns after.total"
            )


def _with_values(scaler: Transformer) -> Iterator[Hashable]:
    for statistic, features in learned_by(scaler):
        if not statistic.takes_whole_table:
            yield from compress(features.labels(), statistic.has_values(features.width))
