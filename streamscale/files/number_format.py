"""How a file writes numbers and missing values, and what kind of column its cells make."""

import enum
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

MISSING = MISSING_WORDS | {"", "none"}  # "none" is missing among numbers, not among categories.
MINUS = "\N{MINUS SIGN}"
# Inside a number, these characters can only be thousands separators.
THOUSANDS_ONLY = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}\u2019"


def number_pattern(decimal: str, thousands: str) -> str:
    """Return a regular expression for a number, in syntax that both `re` and pyarrow accept."""
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands}][0-9]{{3}})+)"
    if "," in thousands:
        whole = rf"(?:{whole}|[1-9][0-9]?(?:,[0-9]{{2}})+,[0-9]{{3}})"  # India: 1,23,456.
    fraction = rf"(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)"
    return rf"[-+{MINUS}]?{fraction}(?:[eE][-+{MINUS}]?[0-9]+)?"


_WITH_POINT = re.compile(
    number_pattern(".", "," + THOUSANDS_ONLY) + "|[-+]?(?i:inf|infinity)"
).fullmatch
_WITH_COMMA = re.compile(number_pattern(",", "." + THOUSANDS_ONLY)).fullmatch
_INTEGER = re.compile(r"[-+]?[0-9]+").fullmatch
# This matches a code that starts with a letter and has a digit, such as the ticket "PC 1000".
is_code = re.compile(r"[^\W\d].*\d.*").fullmatch
_PADDED = re.compile(r"0[0-9]+").fullmatch
# This matches numbers with a unit or a sign: $12.50, 12.5 kg, 7%, (3.8), 3.8-, <0.5 and '12.
is_decorated = re.compile(
    r"[-+(]?[$€£¥₹] ?-?[0-9][0-9., ]*\)?|\([0-9][0-9., ]*\)|(?:[<>]=?|[≤≥']) ?-?[0-9][0-9.,]*"
    r"|[-+]?[0-9][0-9.,]*(?: ?[-%$€£¥₹]| ?°[CF]?| [^\W\d][^\s\d]{0,4})"
).fullmatch
_UNITS = "%$€£¥₹"
_DATE = re.compile(r"(19|20)[0-9]{2}(0[1-9]|1[0-2])(0[1-9]|[12][0-9]|3[01])").fullmatch
# A spreadsheet may write a date as a count of days, which only the column's name gives away.
_DAY_COUNT = re.compile(r"[2-6][0-9]{4}([.,][0-9]+)?").fullmatch
_NAMES_A_DATE = re.compile(r"(?i:(?<![a-z])(date(time)?|datum|fecha)|(?-i:Date))(?![a-z])").search
# This matches ***, -- and #DIV/0!, which stand for a number that is missing.
is_placeholder = re.compile(r"[\W_]+|#[A-Z/0]+[!?]").fullmatch
AMBIGUOUS = rf"[-+{MINUS}]?[1-9][0-9]{{0,2}}[.,][0-9]{{3}}"
is_ambiguous = re.compile(AMBIGUOUS).fullmatch


def is_number(cell: str) -> bool:
    """Tell whether a trimmed cell is a number in any number format."""
    return bool(_WITH_POINT(cell) or _WITH_COMMA(cell))


def unit_pattern(unit: str) -> str:
    """Return a regular expression for a unit on either side. Group 1 is a sign that is to stay."""
    space = "[ \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}]?"
    return rf"^([-+{MINUS}]?)[{unit}]{space}|{space}[{unit}]$"


def without_unit(cell: str, unit: str) -> str:
    return re.sub(unit_pattern(unit), r"\1", cell.strip(), count=1) if unit else cell


def unit_of(cell: str) -> str:
    """Return the percent or currency sign of a number, or "" if the cell is no such number."""
    return next((one for one in _UNITS if one in cell and is_number(without_unit(cell, one))), "")


class Kind(enum.Enum):
    NUMBER = enum.auto()
    CODE = enum.auto()  # Integers of one length are ids if a zero-padded one appears later.
    TEXT = enum.auto()
    ID = enum.auto()
    DATE = enum.auto()  # It is written as a number, such as 20240131.
    AMOUNT = enum.auto()  # Most cells are numbers with a unit or a currency, so it is text.
    CATEGORY = enum.auto()  # The file says so, though the values may be numbers.
    INDEX = enum.auto()  # It is the index of a pandas frame.
    PARTITION = enum.auto()  # It names the folder that the file is in.
    UNKNOWN = enum.auto()  # So far it has at most placeholders and one word, such as "offline".


@dataclass(frozen=True)
class NumberFormat:
    """A file's separators and missing values. `decimal` is None until some number shows it."""

    decimal: str | None = None
    thousands: str = ""
    na: tuple[str, ...] = ()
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
        return cls(
            options.decimal or implied, options.thousands or "", options.learned_na + options.na
        )

    @functools.cached_property
    def missing(self) -> frozenset[str]:
        return MISSING | {word.strip().lower() for word in self.na}

    @functools.cached_property
    def missing_values(self) -> list[float]:
        """Return the values of `na` that are numbers, such as -999."""
        thousands = self.thousands + THOUSANDS_ONLY
        is_grouped = re.compile(number_pattern(self.decimal or ".", thousands)).fullmatch
        words = [word.strip().replace(MINUS, "-") for word in self.na]
        words = [re.sub(f"[{thousands}]", "", w) if is_grouped(w) else w for w in words]
        words = [word.replace(",", ".") for word in words]
        plain = re.compile(number_pattern(".", "_") + "|[-+]?(?i:inf|infinity)")
        return [float(word) for word in words if plain.fullmatch(word)]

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
        if not re.search(f"[{_UNITS}]", "".join(filter(None, cells))):
            return ""
        units = Counter(
            unit_of(cell) for cell in self.present(cells) if unit_of(cell) or is_number(cell)
        )
        return units.most_common(1)[0][0] if units else ""

    def kind_of(self, cells: Iterable[str | None], name: str) -> Kind:
        counts = Counter(self.present(cells))
        numbers = [cell for cell in counts if is_number(cell)]
        words = sum(not is_placeholder(cell) for cell in counts) - len(numbers)
        if words > 1 and 2 * sum(counts[c] for c in counts if is_decorated(c)) > counts.total():
            return Kind.NUMBER if set(numbers) - {"0"} else Kind.AMOUNT
        if not numbers:
            return Kind.TEXT if words > 1 else Kind.UNKNOWN
        mostly = 2 * sum(counts[cell] for cell in numbers) >= counts.total()
        if not mostly and not words <= min(len(numbers), 3):
            return Kind.TEXT
        if _NAMES_A_DATE(name) and all(map(_DAY_COUNT, numbers)):
            return Kind.DATE
        if not all(map(_INTEGER, numbers)):
            return Kind.NUMBER
        codes = list(filter(is_code, counts))
        if len(codes) > 2 and 10 * sum(counts[cell] for cell in codes) >= counts.total():
            return Kind.TEXT
        if all(map(_DATE, numbers)):
            return Kind.DATE
        if any(map(_PADDED, numbers)):
            return Kind.ID
        if any(len(cell) > 300 or abs(int(cell)) > 2**53 for cell in numbers if len(cell) > 15):
            return Kind.ID  # A float would change its last digits.
        lengths = set(map(len, numbers))
        return Kind.CODE if len(lengths) == 1 and min(lengths) > 2 else Kind.NUMBER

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
                    point, comma = _WITH_POINT(cell), _WITH_COMMA(cell)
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
