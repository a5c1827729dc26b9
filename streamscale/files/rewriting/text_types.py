"""Finds the type that a column of text can take without any cell changing its spelling."""

from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from streamscale.files.cells.number_format import NumberFormat
from streamscale.table.number_text import AMBIGUOUS

_WHOLE = "-?(0|[1-9][0-9]*)"  # A leading zero or plus marks a code or a telephone number.
_DAY = "[1-9][0-9]{3}-[0-9]{2}-[0-9]{2}"
_TIME = r"[ T][0-9]{2}:[0-9]{2}(:[0-9]{2}(\.[0-9]{1,6})?)?"
_PATTERNS = {
    pa.bool_(): "(?i:true|false)",
    pa.int64(): "0|-?[1-9][0-9]*",
    # A float would lose the last zero of the version 1.10, and 12E3 may be a code.
    pa.float64(): rf"{_WHOLE}(\.(0|[0-9]*[1-9]))?([eE][-+][0-9][0-9]?)?",
    pa.date32(): _DAY,
    pa.timestamp("us"): f"{_DAY}({_TIME})?",
    # Another offset would be lost, since a column has only one time zone.
    pa.timestamp("us", "UTC"): rf"{_DAY}{_TIME}(Z|\+00:?00)",
}
_EXACT_DIGITS = 15  # A float keeps every number of this many digits.


class TextType:
    """Sees all cells of a column, and then converts them. For JSON, dates stay text."""

    def __init__(self, *, for_json: bool) -> None:
        self._for_json = for_json
        self._candidates = [
            kind for kind in _PATTERNS if not (for_json and pa.types.is_temporal(kind))
        ]
        self._has_values = self._has_fraction = False

    @property
    def is_text(self) -> bool:
        """Whether the cells so far rule out every other type."""
        return not self._candidates

    @property
    def type(self) -> Any:
        kinds = [one for one in self._candidates if one != pa.float64() or self._has_fraction]
        return kinds[0] if kinds and self._has_values else pa.string()

    def add(self, cells: Any, number_format: NumberFormat) -> None:
        if self._candidates and len(values := _trimmed(cells).drop_null()):
            self._has_values = True
            self._candidates = [
                one for one in self._candidates if self._fits(one, values, number_format)
            ]

    def _fits(self, kind: Any, cells: Any, number_format: NumberFormat) -> bool:
        if kind == pa.float64():
            is_unsure = number_format.decimal is None and number_format.point_is_ambiguous
            if is_unsure and _any_matches(cells, f"^{AMBIGUOUS}$"):
                return False
            if number_format.decimal == "," and _any_matches(cells, r"\."):
                return False
            cells = _with_points(cells, number_format)
        pattern = f"^(?:{_PATTERNS[kind]})$"
        if not all(
            pc.all(pc.match_substring_regex(some, pattern)).as_py() for some in (cells[:8], cells)
        ):
            return False
        try:
            values = cells.cast(kind)
        except pa.ArrowInvalid:  # Such as the 31st of February, or an integer of 20 digits.
            return False
        if kind == pa.int64() and self._for_json:  # Most programs read a JSON number as a float.
            return all(abs(end.as_py()) <= 2**53 for end in pc.min_max(values).values())
        return kind != pa.float64() or self._are_kept_as_floats(cells, values)

    def _are_kept_as_floats(self, cells: Any, values: Any) -> bool:
        self._has_fraction = self._has_fraction or _any_matches(cells, "[.eE]")
        is_long = pc.greater(pc.binary_length(cells), _EXACT_DIGITS)
        cells, values = cells.filter(is_long), values.filter(is_long)
        odd = cells.filter(pc.not_equal(cells, values.cast(pa.string())))
        return all(Decimal(cell) == Decimal(repr(float(cell))) for cell in odd.to_pylist())

    def converted(self, cells: Any, number_format: NumberFormat) -> Any:
        if self.type == pa.string():
            return cells
        return _with_points(_trimmed(cells), number_format).cast(self.type)


def _trimmed(cells: Any) -> Any:
    """Return the cells without spaces around them, and with null for an empty one."""
    cells = pc.utf8_trim_whitespace(cells)
    return pc.if_else(pc.equal(cells, ""), None, cells)


def _with_points(cells: Any, number_format: NumberFormat) -> Any:
    return pc.replace_substring(cells, ",", ".") if number_format.decimal == "," else cells


def _any_matches(cells: Any, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(cells, pattern)).as_py())
