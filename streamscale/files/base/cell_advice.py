"""Says why a cell is no number, and which flag would read it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamscale.errors import brief
from streamscale.files.base.faults import SKIP, Fault
from streamscale.files.cells import numbers
from streamscale.files.cells.number_format import NumberFormat
from streamscale.table import number_text as syntax
from streamscale.table.kinds import Kind, is_date
from streamscale.wording import with_value

_MOST_WORDS = 5  # Nobody would list more words than these with --na.


class Choices(NamedTuple):
    """What the user can still decide about the columns, in the job at hand."""

    can_name: bool = False  # No scaler has learned them yet.
    can_exclude: bool = False
    can_encode: bool = False


class BadColumn(NamedTuple):
    name: str
    kind: Kind  # As far as the first rows tell.
    number_format: NumberFormat
    cells: Sequence[str]  # The distinct cells of the first rows and of this batch.
    bad_cells: Sequence[str]  # The distinct ones of this batch that are no numbers.


def diagnose(text: str, column: BadColumn, choices: Choices) -> Fault:
    shown, unit = brief.repr(text), column.number_format.unit
    bare = syntax.without_unit(text, unit)
    or_exclude = ", or pass --exclude to leave the column alone" if choices.can_exclude else ""
    if syntax.is_ambiguous(bare):
        mark = "," if "," in bare else "."
        remedy = (
            f"pass --thousands '{mark}' if it means {bare.replace(mark, '')}, "
            f"or --decimal '{mark}' if it means {bare.replace(',', '.')}"
        )
        # Skipping such numbers would quietly drop just the large values.
        return Fault(f"{shown} is ambiguous", remedy, is_fatal=True)
    if text.strip("\ufeff") == column.name:
        return Fault("the header is repeated", "remove the repeated headers", SKIP)
    if unit and unit not in text and (syntax.is_number(text) or syntax.unit_of(text)):
        remedy = f"write it with {unit!r} too, or pass {_na(text, column)} if it means missing"
        return Fault(f"{shown} lacks the {unit!r} of the column's other numbers", remedy)
    if _is_infinite(bare):
        return Fault(
            f"{shown} is infinite in float64", f"pass {_na(text, column)} if it means missing"
        )
    if syntax.is_number(bare):
        return _for_other_separators(shown, column)
    if syntax.is_decorated(text) or syntax.unit_of(text):
        problem = f"{shown} has a unit, a currency or another sign"
        return Fault(problem, f"write it as a plain number{or_exclude}")
    return _for_word(text, column, choices)


def _na(text: str, column: BadColumn) -> str:
    """A text with "=" would be taken for a column and a value, unless its column comes first."""
    return with_value("--na", f"{column.name}={text}" if "=" in text[1:] else text)


def _is_infinite(text: str) -> bool:
    try:
        return math.isinf(float(text.replace(",", ".")))
    except ValueError:
        return False


def _for_other_separators(shown: str, column: BadColumn) -> Fault:
    own = column.number_format
    problem = f"{shown} does not fit the decimal mark {own.decimal or '.'!r} of the other numbers"
    cells = [cell for cell in column.cells if syntax.is_number(syntax.without_unit(cell, own.unit))]
    for decimal, thousands in (".", ","), (",", "."):
        other = replace(own, decimal=decimal, thousands=thousands)
        if not numbers.convert(pa.array(cells, pa.string()), other, np.empty(len(cells))).any():
            flags = f"--decimal '{decimal}' --thousands '{thousands}'"
            return Fault(problem, f"pass {flags} if the whole file is written in that way")
    remedy = "write all numbers with one decimal mark"
    return Fault(problem, remedy, f"{remedy}, or {SKIP}")


def _for_word(text: str, column: BadColumn, choices: Choices) -> Fault:
    problem = f"{brief.repr(text)} is not a number"
    encoder = with_value("--method", f"onehot:{column.name}")
    has_no_number = not any(map(syntax.is_number, column.cells))
    if column.kind in (Kind.TEXT, Kind.OTHER) or (has_no_number and len(column.cells) > 1):
        if not choices.can_name:
            remedy = (
                "the scaler learned numbers under this name, so check that this is the right file"
            )
            return Fault(f"{problem}, and the column holds text", remedy)
        if is_date(text):
            return Fault(f"{problem}, and the column holds dates or times", "leave it out")
        remedy = f"leave it out, or encode it as categories with {encoder}"
        return Fault(f"{problem}, and the column is categorical", remedy)
    others = f". If the column holds categories, add {encoder}" if choices.can_encode else ""
    if choices.can_exclude:
        others = f", or pass --exclude to leave the column alone{others}"
    if len(column.bad_cells) > _MOST_WORDS:
        problem += f", and nor are {len(column.bad_cells) - 1:,} other words in this column"
        if choices.can_exclude and all(map(syntax.is_code, column.bad_cells)):
            return Fault(problem, f"if it holds codes, pass {with_value('--exclude', column.name)}")
        return Fault(problem, f"mend those cells{others}", SKIP + others)
    mend = (
        "write it as a plain number, or "
        if any(map(str.isdecimal, text)) and not syntax.is_placeholder(text)
        else ""
    )
    return Fault(problem, f"{mend}pass {_na(text, column)} if it means missing{others}")
