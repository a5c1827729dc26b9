"""How a file spells its numbers and its gaps, and what kind of column some cells make."""

import enum
import functools
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from streamscale.files.options import Options

MISSING = frozenset(
    ["", "na", "n/a", "nan", "-nan", "null", "none", "?", "#n/a", "#na", "<na>", r"\n"]
)
MINUS = "\N{MINUS SIGN}"
# These can be nothing but thousands marks.
SAFE_MARKS = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}\u2019"


def number_pattern(decimal: str, marks: str) -> str:
    """Return a regular expression for both `re` and pyarrow."""
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{marks}][0-9]{{3}})+)"
    if "," in marks:
        whole = rf"(?:{whole}|[1-9][0-9]?(?:,[0-9]{{2}})+,[0-9]{{3}})"  # Lakhs and crores.
    fraction = rf"(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)"
    return rf"[-+{MINUS}]?{fraction}(?:[eE][-+{MINUS}]?[0-9]+)?"


_WITH_POINT = re.compile(
    number_pattern(".", "," + SAFE_MARKS) + "|[-+]?(?i:inf|infinity)"
).fullmatch
_WITH_COMMA = re.compile(number_pattern(",", "." + SAFE_MARKS)).fullmatch
_INTEGER = re.compile(r"[-+]?[0-9]+").fullmatch
_PADDED = re.compile(r"0[0-9]+").fullmatch
_DATE = re.compile(r"(19|20)[0-9]{2}(0[1-9]|1[0-2])(0[1-9]|[12][0-9]|3[01])").fullmatch
AMBIGUOUS = rf"[-+{MINUS}]?[1-9][0-9]{{0,2}}[.,][0-9]{{3}}"
reads_two_ways = re.compile(AMBIGUOUS).fullmatch


def is_number(cell: str) -> bool:
    """Tell whether a trimmed cell is a number in any spelling."""
    return bool(_WITH_POINT(cell) or _WITH_COMMA(cell))


class Kind(enum.Enum):
    NUMBER = enum.auto()
    CODE = enum.auto()  # Whole numbers of one length: an id, if a zero-padded one turns up.
    TEXT = enum.auto()
    ID = enum.auto()
    UNKNOWN = enum.auto()  # Empty so far, or one word over and over, such as "offline".


@dataclass(frozen=True)
class Spelling:
    """`decimal` is None until some number settles it."""

    decimal: str | None = None
    thousands: str = ""
    na: tuple[str, ...] = ()
    # Whether, while nothing is settled, 1.395 could mean 1395.
    doubts_point: bool = False

    @classmethod
    def of(cls, options: Options, default: str | None = None) -> Self:
        implied = {",": ".", ".": ","}.get(options.thousands or "")
        decimal = options.decimal or implied or default
        return cls(decimal, options.thousands or "", options.na)

    @functools.cached_property
    def missing(self) -> frozenset[str]:
        return MISSING | {word.strip().lower() for word in self.na}

    @functools.cached_property
    def missing_values(self) -> list[float]:
        words = [word.strip().replace(MINUS, "-").replace(",", ".") for word in self.na]
        plain = re.compile(number_pattern(".", "_") + "|[-+]?(?i:inf|infinity)")
        return [float(word) for word in words if plain.fullmatch(word)]

    def present(self, cells: Iterable[str | None]) -> list[str]:
        trimmed = (cell.strip() for cell in cells if cell)
        return [cell for cell in trimmed if cell.lower() not in self.missing]

    def kind_of(self, cells: Iterable[str | None]) -> Kind:
        counts = Counter(self.present(cells))
        numbers = [cell for cell in counts if is_number(cell)]
        words = len(counts) - len(numbers)
        if not numbers:
            return Kind.TEXT if words > 1 else Kind.UNKNOWN
        mostly = 2 * sum(counts[cell] for cell in numbers) >= counts.total()
        if not mostly and not words <= min(len(numbers), 3):
            return Kind.TEXT
        if not all(map(_INTEGER, numbers)):
            return Kind.NUMBER
        if any(map(_PADDED, numbers)) or all(map(_DATE, numbers)):
            return Kind.ID
        if any(len(cell) > 300 or abs(int(cell)) > 2**53 for cell in numbers if len(cell) > 15):
            return Kind.ID  # A float would change its last digits.
        lengths = set(map(len, numbers))
        return Kind.CODE if len(lengths) == 1 and min(lengths) > 2 else Kind.NUMBER

    def settled_by(self, columns: Iterable[Sequence[str | None]]) -> Self:
        """Return the spelling that numeric columns leave no doubt about."""
        if self.decimal and self.thousands:
            return self
        decimals, groups = Counter[str](), Counter[str]()
        for cells in columns:
            for cell in set(self.present(cells)):
                if "." in cell or "," in cell:
                    point, comma = _WITH_POINT(cell), _WITH_COMMA(cell)
                    if bool(point) != bool(comma):
                        mark = "." if point else ","
                        (decimals if mark in cell else groups)[mark] += 1
        votes = decimals or groups
        decimal = self.decimal or (votes.most_common(1)[0][0] if votes else None)
        if decimal is None:
            return self
        other = "," if decimal == "." else "."
        # Where both marks serve as decimal marks, neither is trusted to mark thousands.
        return replace(
            self, decimal=decimal, thousands=self.thousands or ("" if decimals[other] else other)
        )
