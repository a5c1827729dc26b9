"""The columns of a file that a model learns from besides its features: the target, the weight."""

import abc
from collections.abc import Callable

import numpy as np

from streamscale.arrays import Flags, Floats
from streamscale.errors import brief
from streamscale.files.base.bad_cells import diagnose_cell, first_ambiguous, rejecting
from streamscale.files.base.cell_advice import Choices
from streamscale.files.base.faults import SKIP, Fault
from streamscale.files.reading.part import Part
from streamscale.files.reading.sentinels import SentinelWatch
from streamscale.models.linear.regression import LARGEST_TARGET, NEGATIVE_REMEDY
from streamscale.table.number_text import is_decorated, is_number


class TargetColumn(abc.ABC):
    name: str

    @abc.abstractmethod
    def read(self, part: Part) -> tuple[Part, Floats]:
        """Return the part without the rows that are skipped, and a number for each that is left."""

    def check(self) -> None:  # noqa: B027 - any label may be a real one
        """Raise if, among the rows so far, a number such as -999 seems to mean missing."""

    def report(self, n_unknown: int, n_rows: int) -> None:  # noqa: B027 - only labels can be unknown
        """Say what was odd about the rows that were scored."""


class NumberColumn(TargetColumn):
    """A column in which every row must have a number. `role` is "target" or "weight"."""

    remedy_for_labels = "train on labels with --task multiclass"

    def __init__(self, name: str, role: str, is_log: bool = False) -> None:
        self.name, self._role, self._is_log = name, role, is_log
        self._sentinels = SentinelWatch({}, is_target=True)

    def check(self) -> None:
        self._sentinels.check()

    def read(self, part: Part) -> tuple[Part, Floats]:
        file, position, cells = part.file, part.places[self.name], part.cells[self.name]
        (values,), bad_cells = file.converted({position: cells}, part.batch.n_rows)
        is_unreadable = bad_cells[position][0] if bad_cells else np.zeros(len(values), bool)
        least = 0 if self._role == "weight" or self._is_log else -LARGEST_TARGET
        is_bad = is_unreadable | ~((least <= values) & (values <= LARGEST_TARGET))

        def describe(row: int) -> Fault:
            if not is_unreadable[row]:
                return self._for_number(values[row])
            text = str(cells[row].as_py()).strip()
            remedy = f"give --{self._role} a column of numbers"
            if np.isinf(values[row]) or text.lower().lstrip("+-") in ("inf", "infinity"):
                return Fault(f"the {self._role} is infinite", remedy, SKIP)
            if is_decorated(text) or is_number(text):
                return diagnose_cell(file, position, cells, is_unreadable, row, Choices())
            # `--na` would only make the value missing, which is no use here either.
            if self._role == "target":
                remedy += f", or {self.remedy_for_labels}"
            return Fault(f"{brief.repr(text)} is not a number", remedy, SKIP)

        if bad_cells and (row := first_ambiguous(file, position, cells, is_unreadable)) is not None:
            raise describe(row).at(f"{part.batch.place(row)}, column {self.name!r}").error()
        part, values = without_rows(part, self.name, values, is_bad, describe)
        if self._role == "target":
            self._sentinels.add(file, [self.name], values[None])
        return part, values

    def _for_number(self, value: float) -> Fault:
        if np.isnan(value):
            remedy = f"check --{self._role}, or keep only the rows that have one"
            return Fault(f"the {self._role} is missing", remedy, SKIP)
        if abs(value) > LARGEST_TARGET:
            problem, remedy = f"the {self._role} {value:.6g} is too large", "use a larger unit"
        elif self._is_log:
            problem, remedy = f"the target {value:.6g} is negative", NEGATIVE_REMEDY
        else:
            problem, remedy = f"the weight {value:.6g} is negative", "give weights of 0 or more"
        return Fault(problem, remedy, f"{remedy}, or {SKIP}")


def read_outcomes(
    part: Part, target: TargetColumn, weight: NumberColumn | None
) -> tuple[Part, Floats, Floats | None]:
    """Return the part without the rows that are skipped, and the others' targets and weights."""
    if weight is None:
        return *target.read(part), None
    part, weights = weight.read(part)
    if not weights.all():  # The target of a row of weight 0 is not even looked at.
        part = part._replace(batch=part.batch.without(weights == 0))
        weights = weights[weights > 0]
    part, targets = target.read(part)
    if len(targets) < len(weights):  # Some rows were skipped for their target.
        part, weights = weight.read(part)
    return part, targets, weights


def without_rows(
    part: Part, column: str, values: Floats, is_bad: Flags, describe: Callable[[int], Fault]
) -> tuple[Part, Floats]:
    """Stop at the first bad row or, with `--skip-bad-rows`, leave them out of a part's values."""
    if not is_bad.any():
        return part, values

    def with_place(row: int) -> Fault:
        return describe(row).at(f"{part.batch.place(row)}, column {column!r}")

    batch = rejecting(part.file, part.batch, is_bad, with_place)
    return part._replace(batch=batch), values[~is_bad]
