"""How numbers are written as text, with any separators, unit or sign."""

import re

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


fits_point = re.compile(
    number_pattern(".", "," + THOUSANDS_ONLY) + "|[-+]?(?i:inf|infinity)"
).fullmatch
fits_comma = re.compile(number_pattern(",", "." + THOUSANDS_ONLY)).fullmatch
# This matches a code that starts with a letter and has a digit, such as the ticket "PC 1000".
is_code = re.compile(r"[^\W\d].*\d.*").fullmatch
# This matches numbers with a unit or a sign: $12.50, 12.5 kg, 7%, (3.8), 3.8-, <0.5 and '12.
is_decorated = re.compile(
    r"[-+(]?[$€£¥₹] ?-?[0-9][0-9., ]*\)?|\([0-9][0-9., ]*\)|(?:[<>]=?|[≤≥']) ?-?[0-9][0-9.,]*"
    r"|[-+]?[0-9][0-9.,]*(?: ?[-%$€£¥₹]| ?°[CF]?| [^\W\d][^\s\d]{0,4})"
).fullmatch
UNITS = "%$€£¥₹"
# This matches ***, -- and #DIV/0!, which stand for a number that is missing.
is_placeholder = re.compile(r"[\W_]+|#[A-Z/0]+[!?]").fullmatch
AMBIGUOUS = rf"[-+{MINUS}]?[1-9][0-9]{{0,2}}[.,][0-9]{{3}}"
is_ambiguous = re.compile(AMBIGUOUS).fullmatch


def is_number(cell: str) -> bool:
    """Tell whether a trimmed cell is a number in any number format."""
    return bool(fits_point(cell) or fits_comma(cell))


def unit_pattern(unit: str) -> str:
    """Return a regular expression for a unit on either side. Group 1 is a sign that is to stay."""
    space = "[ \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}]?"
    return rf"^([-+{MINUS}]?)[{unit}]{space}|{space}[{unit}]$"


def without_unit(cell: str, unit: str) -> str:
    return re.sub(unit_pattern(unit), r"\1", cell.strip(), count=1) if unit else cell


def unit_of(cell: str) -> str:
    """Return the percent or currency sign of a number, or "" if the cell is no such number."""
    return next((one for one in UNITS if one in cell and is_number(without_unit(cell, one))), "")
