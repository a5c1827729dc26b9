"""What a run tells its user: skipped records and progress."""

import math
import time

from streamscale.errors import log
from streamscale.kafka.folder import Checkpoint
from streamscale.kafka.modes import Mode
from streamscale.kafka.records import Record, place_of

_PROGRESS_SECONDS = 10
_MOST_WARNINGS = 5


class ProgressLog:
    def __init__(self, mode: Mode) -> None:
        self._mode = mode
        self._skipped = 0
        self._progress, self._progress_due = "", -math.inf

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
