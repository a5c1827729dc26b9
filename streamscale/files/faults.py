"""Rows that cannot be read. The first one stops a job, unless `--skip-bad-rows` drops them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from streamscale.errors import DataError, log
from streamscale.files.wording import counted

_SKIPS_TO_SHOW = 5
_FAULTS_TO_COMPARE = 20
SKIP = "pass --skip-bad-rows to drop such rows"


class Fault(NamedTuple):
    """What is wrong with a row, and what to do about it."""

    problem: str
    remedy: str
    # If no flag would read the row, this is the advice for as long as such rows are few.
    if_few: str | None = None
    is_fatal: bool = False  # Dropping such rows would bias the result, so they are never skipped.

    def at(self, place: str) -> "Fault":
        return self._replace(problem=f"{place}: {self.problem}")

    def error(self) -> DataError:
        return DataError(f"{self.problem}; {self.remedy}")


class BadRows:
    """The bad rows of one file. Only here is it decided whether to advise skipping them."""

    def __init__(self, name: str, skips: bool) -> None:
        self._name, self._skips = name, skips
        self.n_good = 0  # The rows of earlier batches.
        self._n_skipped = 0
        self._shown: list[str] = []

    def reject(
        self, rows: Sequence[Any], describe: Callable[[Any], Fault], n_rows: int, goes_on: bool
    ) -> None:
        """Stop at the bad ones among a batch's `n_rows`, or count them as skipped.

        `goes_on` says that they last to the end of the batch, and so perhaps of the file.
        """
        if len(rows) and not self._skips:
            faults = list(map(describe, rows[:_FAULTS_TO_COMPARE]))
            # Skipping would also drop a row that some flag reads, so that flag comes first.
            fault = next((one for one in faults if one.if_few is None), faults[0])
            total, extent = self.n_good + n_rows, None
            if 2 * len(rows) > total:
                extent = f"{len(rows):,} of the first {counted(total, 'row')} cannot be used"
            elif goes_on:
                extent = "such rows go on as far as the file was read"
            if fault.if_few is None:
                raise fault.error()
            raise fault._replace(
                remedy=f"{extent}, so {fault.remedy}" if extent else fault.if_few
            ).error()
        self._n_skipped += len(rows)
        for fault in map(describe, rows[: _SKIPS_TO_SHOW - len(self._shown)]):
            self._shown.append(fault.problem if fault.if_few else str(fault.error()))

    def forget(self) -> None:
        self._n_skipped = 0

    def report(self) -> None:
        if self._n_skipped:
            lines = [f"{self._name}: skipped {counted(self._n_skipped, 'bad row')}:", *self._shown]
            more = ["..."] * (self._n_skipped > len(self._shown))
            log.warning("%s", "\n  ".join(lines + more))
