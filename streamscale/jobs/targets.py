"""The columns of a file that a model learns from besides its features: the target, the weight."""

import abc
from collections.abc import Callable

import numpy as np

from streamscale.arrays import Flags, Floats
from streamscale.errors import DataError, brief
from streamscale.files import numbers
from streamscale.files.number_format import Kind, is_ambiguous, is_decorated, is_number
from streamscale.files.reader import Part
from streamscale.models.regression import LARGEST_TARGET

_SKIP = "pass --skip-bad-rows to drop such rows"


class TargetColumn(abc.ABC):
    name: str

    @abc.abstractmethod
    def read(self, part: Part) -> tuple[Part, Floats]:
        """Return the part without the rows that are skipped, and a number for each that is left."""

    def report(self, n_unknown: int, n_rows: int) -> None:  # noqa: B027 - only labels can be unknown
        """Say what was odd about the rows that were scored."""


class NumberColumn(TargetColumn):
    """A column in which every row must have a number. `role` is "target" or "weight"."""

    def __init__(self, name: str, role: str) -> None:
        self.name, self._role = name, role

    def read(self, part: Part) -> tuple[Part, Floats]:
        file, position, cells = part.file, part.places[self.name], part.cells[self.name]
        (values,), bad_cells = file.converted({position: cells}, part.batch.n_rows)
        is_unreadable = bad_cells[position][0] if bad_cells else np.zeros(len(values), bool)
        least = 0 if self._role == "weight" else -LARGEST_TARGET
        is_bad = is_unreadable | ~((least <= values) & (values <= LARGEST_TARGET))

        def describe(row: int) -> str:
            text, value = str(cells[row].as_py()).strip(), values[row]
            if np.isinf(value) or text.lower().lstrip("+-") in ("inf", "infinity"):
                return f"the {self._role} is infinite; {_SKIP}"
            if not is_unreadable[row]:
                return self._describe_number(value)
            if is_ambiguous(text) or is_decorated(text) or is_number(text):
                return numbers.describe_bad_cell(text, file.number_format, False)
            return f"{brief.repr(text)} is not a number; {self._remedy_for_text(part, is_bad)}"

        # Skipping ambiguous numbers such as 1,395 would quietly drop just the large values.
        for row in np.flatnonzero(is_unreadable).tolist() if file.options.skip_bad_rows else ():
            if is_ambiguous(str(cells[row].as_py()).strip()):
                raise DataError(f"{part.batch.place(row)}, column {self.name!r}: {describe(row)}")
        return without_rows(part, self.name, values, is_bad, describe)

    def _describe_number(self, value: float) -> str:
        if np.isnan(value):
            return f"the {self._role} is missing; {_SKIP}"
        if abs(value) > LARGEST_TARGET:
            return f"the {self._role} {value:.6g} is too large; use a larger unit, or {_SKIP}"
        return f"the weight {value:.6g} is negative; give weights of 0 or more, or {_SKIP}"

    def _remedy_for_text(self, part: Part, is_bad: Flags) -> str:
        if part.file.kind_of(part.places[self.name]) is Kind.NUMBER or is_bad.mean() < 0.5:
            return _SKIP
        if self._role == "weight":
            return "give --weight a column of numbers"
        return "give --target a column of numbers, or train on labels with --task multiclass"


def without_rows(
    part: Part, column: str, values: Floats, is_bad: Flags, describe: Callable[[int], str]
) -> tuple[Part, Floats]:
    """Stop at the first bad row or, with `--skip-bad-rows`, leave them out of a part's values."""
    if not is_bad.any():
        return part, values

    def with_place(row: int) -> str:
        return f"{part.batch.place(row)}, column {column!r}: {describe(row)}"

    return part._replace(batch=part.file.rejecting(part.batch, is_bad, with_place)), values[~is_bad]
