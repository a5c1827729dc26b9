"""Rows that cannot be read. The first one stops a job, unless `--skip-bad-rows` drops them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from streamscale.errors import DataError, log
from streamscale.wording import counted

MOST_FOOTER_ROWS = 30  # A longer run of odd rows is not taken for a footer.
_SKIPS_TO_SHOW = 5
_FAULTS_TO_COMPARE = 20
SKIP = "pass --skip-bad-rows to drop such rows"


class Fault(NamedTuple):
    """What is wrong with a row, and what to do about it."""

    problem: str
    remedy: str  # This advice keeps the row instead of dropping it.
    # This is the advice to skip the row. It is given if no flag can read it and such rows are few.
    skipping: str | None = None
    is_fatal: bool = False  # Dropping such rows would bias the result, so they are never skipped.

    def at(self, place: str) -> "Fault":
        return self._replace(problem=f"{place}: {self.problem}")

    def error(self) -> DataError:
        return DataError(f"{self.problem}; {self.remedy}")


class Extent(NamedTuple):
    """How much of a batch is bad, for any reason."""

    n_bad: int
    n_rows: int
    goes_on: bool = False  # The bad rows last to the end of the batch, and perhaps of the file.


class BadRows:
    """The bad rows of one file. Only here is it decided whether to advise skipping them."""

    def __init__(self, name: str, skips: bool) -> None:
        self._name, self._skips = name, skips
        self._n_rows = self._n_skipped = 0  # The first includes the second.
        self._shown: list[str] = []
        self._n_reported = 0
        self._first_skipped: Fault | None = None

    def add_rows(self, count: int) -> None:
        """Count some rows, good or bad, once they have been dealt with."""
        self._n_rows += count

    def reject(self, rows: Sequence[Any], describe: Callable[[Any], Fault], extent: Extent) -> None:
        """Stop at some bad rows of a batch, or count them as skipped."""
        if len(rows) and not self._skips:
            raise self._error(list(map(describe, rows[:_FAULTS_TO_COMPARE])), extent)
        self._n_skipped += len(rows)
        for fault in map(describe, rows[: _SKIPS_TO_SHOW - len(self._shown)]):
            self._first_skipped = self._first_skipped or fault
            self._shown.append(fault.problem if fault.skipping else str(fault.error()))

    def _error(self, faults: list[Fault], extent: Extent) -> DataError:
        # Skipping would also drop a row that some flag reads, so that flag comes first.
        fault = next((one for one in faults if one.skipping is None), faults[0])
        n_rows = self._n_rows + extent.n_rows
        if fault.skipping is None:
            remedy = fault.remedy
        elif 2 * extent.n_bad > n_rows:
            share = f"{extent.n_bad:,} of the first {counted(n_rows, 'row')}"
            remedy = f"{share} cannot be used, so {fault.remedy}"
        elif extent.goes_on:
            remedy = f"the rows that follow have the same fault, so {fault.remedy}"
        else:
            remedy = fault.skipping
        return fault._replace(remedy=remedy).error()

    def report_so_far(self) -> None:
        """A pipe may never end, so tell of the first skipped row, and of each tenfold count."""
        if self._first_skipped is not None and self._n_skipped >= 10 * self._n_reported:
            self._n_reported = self._n_skipped
            so_far = counted(self._n_skipped, "bad row")
            log.warning(
                "%s: skipped %s so far. The first is %s", self._name, so_far, self._shown[0]
            )

    def report(self) -> None:
        """Say what was skipped, or raise if that is most of the file, as with a wrong flag."""
        if self._first_skipped is None:
            return
        if self._n_skipped > max(self._n_rows - self._n_skipped, 1):
            raise DataError(
                f"{self._name}: {self._n_skipped:,} of {counted(self._n_rows, 'row')} are bad, "
                f"which is too many to skip. The first is {self._first_skipped.error()}"
            )
        lines = [f"{self._name}: skipped {counted(self._n_skipped, 'bad row')}:"]
        more = ["..."] if self._n_skipped > len(self._shown) else []
        log.warning("%s", "\n  ".join(lines + self._shown + more))
