"""How a file writes numbers and missing values."""

import functools
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from streamscale.errors import SettingsError
from streamscale.files.options import Options
from streamscale.table.categories import MISSING_WORDS
from streamscale.table.missing import numbers_among
from streamscale.table.number_text import (
    MINUS,
    THOUSANDS_ONLY,
    UNITS,
    fits_comma,
    fits_point,
    is_number,
    number_pattern,
    unit_of,
    without_unit,
)

MISSING = MISSING_WORDS | {"", "none"}  # "none" is missing among numbers, not among categories.


@dataclass(frozen=True)
class NumberFormat:
    """A file's separators and missing values. `decimal` is None until some number shows it."""

    decimal: str | None = None
    thousands: str = ""
    na: tuple[str, ...] = ()
    plain_na: frozenset[str] = frozenset()  # Those that a scaler has, in which 1.395 is not 1395.
    # If this is set, 1.395 could mean 1395 for as long as `decimal` is unknown.
    point_is_ambiguous: bool = False
    # These two hold for one column only.
    unit: str = ""  # Every number has this percent or currency sign, which is dropped.
    has_booleans: bool = False  # True and false are read as 1 and 0.

    @classmethod
    def of(cls, options: Options) -> Self:
        for word in options.na:
            value = word.rpartition("=")[2].strip()
            is_list = re.fullmatch(r"[^\s,]+(,\s*[^\s,]+)+", value) and not is_number(value)
            if is_list and any(is_number(part.strip()) for part in value.split(",")):
                raise SettingsError(f"--na takes one value, got {word!r}; repeat it for each")
        implied = {",": ".", ".": ","}.get(options.thousands or "")
        plain = frozenset(word.rpartition("=")[2] for word in options.learned_na)
        na = options.learned_na + options.na
        return cls(options.decimal or implied, options.thousands or "", na, plain)

    @functools.cached_property
    def missing(self) -> frozenset[str]:
        return MISSING | {word.strip().lower() for word in self.na}

    @functools.cached_property
    def missing_values(self) -> list[float]:
        """Return the values of `na` that are numbers, such as -999."""
        written = [word for word in self.na if word not in self.plain_na]
        plain = numbers_among(self.plain_na.intersection(self.na))
        return plain + numbers_among(written, self.decimal or ".", self.thousands)

    def parse(self, cell: str) -> float | None:
        """Return the number in a text with a decimal point, NaN if it is missing, or else None."""
        if (text := cell.strip()).lower() in self.missing:
            return math.nan
        if self.unit and self.unit not in text and text.strip("0.,"):
            return None  # Among percentages, a bare 0.5 could be 0.5% or 50%.
        if not self._is_plain_number(text := without_unit(text, self.unit)):
            return None
        return float(text.translate(self._to_python))

    @functools.cached_property
    def _is_plain_number(self) -> Callable[[str], object]:
        return re.compile(number_pattern(".", self.thousands + THOUSANDS_ONLY)).fullmatch

    @functools.cached_property
    def _to_python(self) -> dict[int, int | None]:
        return str.maketrans(MINUS, "-", self.thousands + THOUSANDS_ONLY)

    def present(self, cells: Iterable[str | None]) -> list[str]:
        trimmed = (cell.strip() for cell in cells if cell)
        return [cell for cell in trimmed if cell.lower() not in self.missing]

    def shared_unit(self, cells: Sequence[str | None]) -> str:
        """Return the percent or currency sign that most of a column's numbers have, if any."""
        if not re.search(f"[{UNITS}]", "".join(filter(None, cells))):
            return ""
        units = Counter(
            unit_of(cell) for cell in self.present(cells) if unit_of(cell) or is_number(cell)
        )
        return units.most_common(1)[0][0] if units else ""

    def inferred_from(self, columns: Iterable[Sequence[str | None]]) -> Self:
        """Return this format with the separators that the columns' unambiguous numbers show."""
        if self.decimal and self.thousands:
            return self
        decimals, groups, has_point = Counter[str](), Counter[str](), False
        samples = list(columns)
        has_comma = any("," in "".join(filter(None, cells)) for cells in samples)
        for cells in samples:
            if decimals and not has_comma:  # Nothing can outvote the point any more.
                break
            for cell in dict.fromkeys(self.present(cells)):  # In a tie, the first mark wins.
                if "." in cell or "," in cell:
                    point, comma = fits_point(cell), fits_comma(cell)
                    has_point |= "." in cell
                    if bool(point) != bool(comma):
                        separator = "." if point else ","
                        (decimals if separator in cell else groups)[separator] += 1
        votes = decimals or groups
        decimal = self.decimal or (votes.most_common(1)[0][0] if votes else None)
        if decimal is None:
            # 1.395 is read as it stands, so no later 1,5 may turn it into 1395.
            return replace(self, decimal=".") if has_point and not self.point_is_ambiguous else self
        other = "," if decimal == "." else "."
        # If both serve as decimal marks, neither is trusted to separate thousands.
        return replace(
            self, decimal=decimal, thousands=self.thousands or ("" if decimals[other] else other)
        )
