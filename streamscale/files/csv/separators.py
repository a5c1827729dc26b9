"""Infers whether the comma or the point is the decimal mark of a CSV file."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from streamscale.errors import log
from streamscale.files.base.input_file import InputFile
from streamscale.files.cells import numbers
from streamscale.files.cells.number_format import NumberFormat
from streamscale.table.kinds import Kind
from streamscale.table.number_text import is_ambiguous

_MAY_BE_NUMBERS = (Kind.NUMBER, Kind.CODE, Kind.UNKNOWN)


def infer_number_format(file: InputFile, width: int, features: Sequence[int]) -> NumberFormat:
    """Return the format that the features show, or else the one that other columns suggest."""
    given, own = NumberFormat.of(file.options), list(map(file.plain_sample_of, features))
    undecided = replace(given, point_is_ambiguous=True)
    found = undecided.inferred_from(own)
    if found.decimal is None and file.options.learned_separators[:1] == (file.delimiter,):
        _, decimal, thousands = file.options.learned_separators
        return replace(given, decimal=decimal, thousands=given.thousands or thousands)
    if found.decimal is None:
        others = set(range(width)) - set(features)
        found = undecided.inferred_from(
            file.sample_of(at) for at in sorted(others) if file.kind_of(at) is Kind.NUMBER
        )
        if found.decimal is None:
            return replace(given, point_is_ambiguous=file.delimiter == ";").inferred_from(own)
        # Other columns may hold versions (1.2) or lists (1,2), so they are fully trusted only if
        # they show the decimal mark that is usual with this delimiter.
        if file.delimiter == found.decimal:
            return undecided
        if found.decimal != ("," if file.delimiter == ";" else "."):
            return replace(found, thousands=given.thousands)
    if found.thousands and given.decimal is None and not given.thousands:
        _note_thousands(file, features, found)
    return found


def _note_thousands(file: InputFile, features: Sequence[int], found: NumberFormat) -> None:
    """Tell the user if `1,395` is read as 1395 only because of what another column shows."""
    for position in features:
        cells = found.present(
            cell for cell in file.plain_sample_of(position) if cell and found.thousands in cell
        )
        grouped = [cell for cell in cells if found.thousands in cell]
        if grouped and all(map(is_ambiguous, grouped)):
            return log.info(
                "%s: %r in column %r is read as %s, since other numbers have the decimal mark %r",
                *(file.name, grouped[0], file.name_of(position)),
                *(grouped[0].replace(found.thousands, ""), found.decimal),
            )


class DecimalMarks:
    """Rewrites the numbers in a CSV file's copied columns with the output's decimal mark.

    The two marks can differ if the first rows had only whole numbers, or an earlier file had
    another mark.
    """

    def __init__(self, file: InputFile) -> None:
        self._file, self._has_told = file, False
        self._found: NumberFormat | None = None  # The file knows its own only once it is read.
        self._is_numeric = functools.cache(lambda at: file.kind_of(at) in _MAY_BE_NUMBERS)

    def unify(self, cells: dict[int, Any], wanted: str) -> None:
        """Change the marks in some columns of a batch."""
        file, other = self._file, "," if wanted == "." else "."
        self._found = self._found or file.number_format
        if self._found.decimal == wanted or (
            self._found.decimal is None and file.delimiter == other
        ):
            return
        places = [at for at in cells if _holds(cells[at], other) and self._is_numeric(at)]
        if self._found.decimal is None:
            self._found = self._found.inferred_from(cells[at].to_pylist() for at in places)
        if self._found.decimal == other and places:
            cells |= {
                at: numbers.with_decimal_mark(cells[at], self._found, wanted) for at in places
            }
            if not self._has_told:
                self._has_told = True
                log.info(
                    "%s: the decimal mark in column %r becomes %r, as in the rest of the output",
                    *(file.name, file.name_of(places[0]), wanted),
                )


def _holds(cells: Any, mark: str) -> bool:
    text = cells.buffers()[2]
    return text is not None and mark.encode() in text.to_pybytes()
